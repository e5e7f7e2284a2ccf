"""What a GPU tool's output says, in the same shape for every tool."""

from pydantic import BaseModel

from bot.model.drains import Verdict
from bot.prose import Text

Facts = dict[str, dict[str, str]]
"""By key, then by part: {"vbios": {"GPU 0": "96.00.74"}, "gpu_count": {WHOLE: "8"}}."""
WHOLE = "the node"


class Unreadable(Exception):
    """The text is empty, cut off, or another tool's. The message says which, as a clause."""


class Part(BaseModel, frozen=True):
    """One GPU, as a vendor would want it named."""

    index: int
    model: Text = ""
    serial: Text = ""
    uuid: Text = ""
    pci: Text = ""
    """As "0000:3b:00"."""
    firmware: Text = ""
    remap_failed: bool | None = None
    sram_threshold_exceeded: bool | None = None
    """These two flags are NVIDIA's conditions for an RMA. None where the GPU does not say."""


class Reading(BaseModel):
    problems: list[Text] = []
    """What is bad on any node, as sentences with the part, the finding and what is expected."""
    facts: Facts = {}
    """What depends on the node's type, and is compared with its profile."""
    unused: set[str] = set()
    """Parts that a healthy node may leave so, such as a port that is down: they are not learnt."""
    parts: list[Part] = []
    busbw: float | None = None
    """GB/s, out of place, at the largest size."""


class Profile(BaseModel):
    """What is expected of a type of node, as learnt; or of one node, after a roll."""

    id: int = 0
    cluster: str
    node_type: str = ""
    node: str = ""
    facts: Facts = {}
    pins: dict[str, str] = {}
    at: float


class RunRecord(BaseModel):
    """One command that was run on a node, with what it printed."""

    id: int = 0
    at: float
    cluster: str
    node: str
    node_type: str
    drain_id: int
    request_id: int
    name: str
    verdict: Verdict
    finding: str
    facts: Facts = {}
    busbw: float | None = None
    output: str


class Placement(BaseModel):
    """A stretch of time for which one GPU was seen in one node."""

    id: int = 0
    cluster: str
    node: str
    part: Part
    key: str
    """Its UUID, else its serial: two GPUs of one board can share that."""
    first_seen: float
    last_seen: float
