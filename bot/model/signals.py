"""What monitoring tells us about a node."""

from enum import StrEnum

from pydantic import BaseModel

from bot.model.cluster import Place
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
        return _RANKS[self]


_RANKS = {severity: rank for rank, severity in enumerate(Severity)}


class Outcome(StrEnum):
    """What triage made of a signal."""

    FAULT = "fault"
    EVIDENCE = "evidence"
    WEAK = "weak"
    """Evidence that can add up to a fault."""
    STALE = "stale"
    """An echo of a fault that has been repaired."""
    HELD = "held"
    """A fault, kept back by a storm."""
    IGNORED = "ignored"
    UNMATCHED = "unmatched"
    SET_ASIDE = "set_aside"
    """Muted, denied, expired, on a node that is off, or only ever heard to resolve.

    It counts again if it is repeated.
    """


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
    labels: dict[str, str] = {}
    """Cleaned once, by their reader: a storm has a hundred thousand."""
    slowdown: float = 0
    """The share of its speed that it costs the node's jobs."""
    gpu: Gpu = Gpu()
    xid: int | None = None
    sxid: int | None = None
    job: Text = ""
    """What ran on the GPU, as far as the sender knew."""
    line: Text = ""
    """From the kernel log, as it came. Such a signal is known by its `series` alone."""

    given: tuple[str, Severity] | None = None
    """The kind and severity that it came with, if triage gave it others."""
    pending: bool = True
    outcome: Outcome | None = None
    cluster: str = ""
    node: str = ""
    drain_id: int | None = None

    @property
    def place(self) -> Place:
        return Place(self.cluster, self.node)


class Fault(BaseModel, frozen=True):
    """All the signals of one name on one drain. The worst speaks for them."""

    name: str
    kind: str
    severity: Severity
    summary: str
    gpu: Gpu = Gpu()
    since: float | None = None
    last_at: float = 0
    known: bool = False
    """A hardware fault that the bot can rate by itself."""
    next_step: str = ""
    trend: str | None = None
    """None until it has been asked for."""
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
        names = (signal.name, signal.kind, signal.labels.get("alertname", ""))
        return (
            _folded(self.name) in map(_folded, names)
            and (not self.node or (self.cluster, self.node) == (signal.cluster, signal.node))
            and signal.severity.rank <= self.up_to.rank
        )


def _folded(name: str) -> str:
    return name.casefold().replace(" ", "")


class Storm(BaseModel):
    """Too many nodes of a cluster alerted together, so the signal is the suspect."""

    id: int = 0
    cluster: str
    request_id: int
    began_at: float
    names: tuple[str, ...]
    """Of the alerts that make it up."""
    critical: tuple[str, ...] = ()
    """The names of the critical faults that it holds, for which on-call has been called."""
    job: str = ""
    """One that most of a sample of its nodes run."""
    redraw_at: float | None = None
    """While its card is out of date."""
    reminded_at: float
    called_at: float | None
    ended_at: float | None = None
    ended_by: str = ""
    sequel_id: int | None = None
    """The card on which its faults are proposed, once it has ended."""
