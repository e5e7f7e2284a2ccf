"""What the bot knows about a job that a fault has stopped, and how far its recovery has come."""

from enum import StrEnum

from pydantic import BaseModel

from bot.model.holds import Retry
from bot.model.people import policy_actor
from bot.model.requests import Consent
from bot.units import HOUR

RESTART_POLICY = policy_actor("max_restarts")
"""The actor that stands for a job's own `restart=`, which the site allows with that key."""


class Cause(StrEnum):
    NODE_LOST = "node_lost"
    """A node went down or was taken out, and the scheduler runs the job again by itself."""
    NODE_SILENT = "node_silent"
    CRASH = "crash"
    STALL = "stall"
    LEND = "lend"
    """Nothing was interrupted: a person asked for a spare for a job that waits."""


class RecoveryStage(StrEnum):
    """The stages in order. A recovery skips those that it does not need."""

    WATCHING = "watching"
    """A node under the job is silent. That node's drain decides whether the job is stopped."""
    ASKING = "asking"
    """Nothing happens until an approver or the job's owner says so."""
    STOPPING = "stopping"
    CHECKING = "checking"
    RESTARTING = "restarting"
    """The bad nodes are closed, spares are opened, and then the job is put back in the queue."""
    FOLLOWING = "following"
    RECOVERED = "recovered"
    GIVEN_UP = "given_up"
    WITHDRAWN = "withdrawn"
    """The job turned out to be well, so this counts as no interruption."""

    @property
    def is_over(self) -> bool:
        return self in (RecoveryStage.RECOVERED, RecoveryStage.GIVEN_UP, RecoveryStage.WITHDRAWN)


class Interruption(BaseModel, frozen=True):
    """The part of a move that begins from a job, and not from a drain."""

    cause: Cause
    stage: RecoveryStage
    since: float
    """When the recovery entered its stage."""
    noticed_at: float
    at: float
    """When the job stopped making progress."""
    lineage: str
    outcome: str = ""
    """How the run ended, in the scheduler's words."""
    gpus: int = 0
    unsaved: float = 0
    """Seconds of work between the job's last checkpoint and `at`."""
    saved_at: float | None = None
    """When the job last checkpointed, if it has a marker that says so."""
    blamed: dict[str, str] = {}
    """For each node that the job must not restart on, the evidence against it."""
    taken: dict[str, str] = {}
    """For each of the job's nodes that another job got first, that job's label."""
    revision: int = 0
    """The card's revision that first named the job. An approval of an older one leaves it out."""
    consent: Consent | None = None
    """Who allowed the restart: a person, `RESTART_POLICY`, or the policy of having spares."""
    note: str = ""
    """A sentence that says what the recovery waits for, or why it ended."""

    checks_done: int = 0
    """How many of the quick checks have ended on all the job's nodes."""
    failed_everywhere: str = ""
    """A quick check that all the nodes failed, which points at none of them."""
    stamps: tuple[str, ...] = ()
    """The stamps of the job's marker and heartbeat. The next run made progress if one differs."""
    had_heartbeat: bool = False
    stand_ins: tuple[str, ...] | None = None
    """Idle nodes that take the bad ones' places, so that no spare is needed. None if undecided."""
    standby: str | None = None
    """The spare that is checked in case the job needs one. Only one is tried; None until then."""
    failed_standby: dict[str, str] = {}
    """The standby and its finding, until the job's nodes show whether the check works at all."""
    spares_asked: int = 0
    """How many spares people have asked for with `lend`."""
    retry: Retry | None = None
    has_called: bool = False
    """True once on-call has been told that this stage is stuck."""
    not_before: float = 0
    """No step is sent before this time."""
    stopped_at: float | None = None
    """When the bot decided to stop the hung run. Like the next, it is stored before the call."""
    restarted_at: float | None = None
    ran_again_at: float | None = None
    ran_on: tuple[str, ...] = ()
    id_was_reused: bool = False
    """True once another job has the same lineage. That job inherits nothing from this record."""

    @property
    def counts(self) -> bool:
        """True if reports count this as an interruption."""
        return self.cause is not Cause.LEND and self.stage is not RecoveryStage.WITHDRAWN

    @property
    def is_automatic(self) -> bool:
        """True if only the job's own `restart=` allows the restart."""
        return self.consent is not None and self.consent.by == RESTART_POLICY.id

    @property
    def acted_at(self) -> float:
        """When the bot first stopped or restarted the job; 0 if it has done neither."""
        return self.stopped_at or self.restarted_at or 0

    @property
    def downtime(self) -> float | None:
        """Seconds from the interruption until the job ran again; None if it has not."""
        return None if self.ran_again_at is None else max(0.0, self.ran_again_at - self.at)

    @property
    def gpu_hours_lost(self) -> float:
        """The unsaved work, and the wait if the job has run again."""
        return self.gpus * (self.unsaved + (self.downtime or 0)) / HOUR
