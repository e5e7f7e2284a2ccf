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
