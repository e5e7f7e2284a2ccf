"""The states of a drain, and the ways between them. `Ledger.transition` is the only writer."""

from enum import StrEnum


class State(StrEnum):
    PROPOSED = "proposed"
    QUEUED = "queued"
    CORDONED = "cordoned"
    DRAINING = "draining"
    OUT_OF_SERVICE = "out_of_service"
    VALIDATING = "validating"
    ADOPTED = "adopted"

    RETURNED = "returned"
    DENIED = "denied"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"
    CANCELLED = "cancelled"
    LIFTED = "lifted"
    GONE = "gone"
    RETIRED = "retired"

    @property
    def is_open(self) -> bool:
        return self in TRANSITIONS

    @property
    def is_ours(self) -> bool:
        """We keep the node out, or are about to: it has a slot and a hold."""
        return self in (State.CORDONED, State.DRAINING, State.OUT_OF_SERVICE, State.VALIDATING)

    @property
    def words(self) -> str:
        return self.replace("_", " ")


_LOST = {
    State.ADOPTED: "someone overwrites our reason",
    State.LIFTED: "someone lifts our drain",
    State.GONE: "deleted or replaced",
}
_BEATEN_TO_IT = {State.ADOPTED: "someone else takes it out", State.GONE: "deleted or replaced"}

TRANSITIONS: dict[State, dict[State, str]] = {
    State.PROPOSED: {
        State.QUEUED: "approve, cordon only",
        State.DENIED: "deny, false alarm",
        State.EXPIRED: "no answer",
        State.WITHDRAWN: "the signal clears",
        State.CANCELLED: "cancel",
        **_BEATEN_TO_IT,
    },
    State.QUEUED: {
        State.PROPOSED: "a storm voids automation's approval",
        State.CORDONED: "a slot, to cordon",
        State.DRAINING: "a slot, to drain",
        State.WITHDRAWN: "the signal clears, and only automation had answered",
        State.CANCELLED: "cancel",
        **_BEATEN_TO_IT,
    },
    State.CORDONED: {
        State.DRAINING: "approve",
        State.VALIDATING: "return",
        State.CANCELLED: "cancel",
        State.RETIRED: "retire, if empty or blocked",
        **_LOST,
    },
    State.DRAINING: {
        State.OUT_OF_SERVICE: "empty",
        State.CORDONED: "a storm voids automation's approval",
        State.CANCELLED: "cancel",
        State.VALIDATING: "forced return",
        State.RETIRED: "retire, if blocked",
        **_LOST,
    },
    State.OUT_OF_SERVICE: {
        State.VALIDATING: "return",
        State.CANCELLED: "cancel",
        State.RETIRED: "retire",
        **_LOST,
    },
    State.VALIDATING: {
        State.RETURNED: "pass",
        State.OUT_OF_SERVICE: "fail, cancel",
        State.CORDONED: "fail or cancel, with work on the node",
        **_LOST,
    },
    State.ADOPTED: {
        State.DRAINING: "take over",
        State.VALIDATING: "return",
        State.RETIRED: "retire",
        State.LIFTED: "they lift it",
        State.GONE: "deleted or replaced",
    },
}


def diagram() -> str:
    """The table in Mermaid, for the manual. Every state leads to `gone`, which is left out."""
    entries = [f"    [*] --> {state}" for state in (State.PROPOSED, State.ADOPTED)]
    edges = [
        f"    {source} --> {target}: {cause}"
        for source, targets in TRANSITIONS.items()
        for target, cause in targets.items()
        if target is not State.GONE
    ]
    return "\n".join(["stateDiagram-v2", *entries, *edges])
