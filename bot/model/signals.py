"""What monitoring tells us about a node."""

from enum import StrEnum

from pydantic import BaseModel

from bot.prose import Text

TRANSIENT_KINDS = frozenset({"thermal", "straggler"})
HARDWARE_KINDS = frozenset(
    {"xid", "ecc-single-bit", "ecc-double-bit", "row-remap", "nvlink", "missing-gpu"}
)


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    CRITICAL = "critical"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


class Outcome(StrEnum):
    """What triage made of a signal."""

    FAULT = "fault"
    EVIDENCE = "evidence"
    UNMATCHED = "unmatched"
    SET_ASIDE = "set_aside"
    """Muted, denied, expired, or only ever heard to resolve. It counts again if it is repeated."""


class Gpu(BaseModel, frozen=True):
    """Whatever the sender knew of it."""

    index: int | None = None
    uuid: Text = ""
    pci: Text = ""
    """As "0000:3b:00"."""

    def is_same_as(self, other: "Gpu") -> bool:
        """By the surest name that both have."""
        pairs = ((self.uuid, other.uuid), (self.pci, other.pci), (self.index, other.index))
        return next(
            (a == b for a, b in pairs if a not in ("", None) and b not in ("", None)), False
        )

    @property
    def label(self) -> str:
        name = self.index if self.index is not None else self.pci or self.uuid
        return "" if name == "" else f"GPU {name}"


class Signal(BaseModel):
    """One incident, however often it is reported."""

    id: int = 0
    series: str
    """The same for every report of one condition on one thing."""
    started_at: float
    received_at: float
    resolved_at: float | None = None
    name: Text
    kind: Text = ""
    severity: Severity
    summary: Text
    hints: tuple[Text, ...]
    """What the sender called the node, the most trustworthy name first."""
    cluster_hint: Text = ""
    labels: dict[Text, Text] = {}
    slowdown: float = 0
    """The share of its speed that it costs the node's jobs."""
    gpu: Gpu = Gpu()
    xid: int | None = None
    sxid: int | None = None
    job: Text = ""
    """What ran on the GPU, as far as the sender knew."""
    line: Text = ""
    """From the kernel log, as it came. Such a signal is known by its `series` alone."""

    pending: bool = True
    outcome: Outcome | None = None
    cluster: str = ""
    node: str = ""
    drain_id: int | None = None


class Fault(BaseModel, frozen=True):
    """All the signals of one name on one drain. The worst speaks for them."""

    name: str
    kind: str
    severity: Severity
    summary: str
    since: float | None = None
    slowdown: float = 0
    dooms: bool = False
    """Work on the node can no longer run or checkpoint."""
    count: int = 1
    firing: bool = True
    revision: int = 0
    """The card's revision at which it appeared, or got worse."""

    @property
    def has_passed(self) -> bool:
        """Only heat and slowness pass. For anything else, a resolved alert is not a repair."""
        return self.kind in TRANSIENT_KINDS and not self.firing


class Mute(BaseModel):
    id: int = 0
    name: str
    """An alert's name or kind."""
    cluster: str = ""
    node: str = ""
    """Empty for every node."""
    up_to: Severity = Severity.CRITICAL
    until: float
    actor: str

    def covers(self, signal: Signal) -> bool:
        return (
            self.name.casefold() in (signal.name.casefold(), signal.kind.casefold())
            and (not self.node or (self.cluster, self.node) == (signal.cluster, signal.node))
            and signal.severity.rank <= self.up_to.rank
        )
