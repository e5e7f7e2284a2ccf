"""What is done to a job, once, however many of its nodes are being drained."""

from pydantic import BaseModel

from bot.model.cluster import Workload
from bot.model.holds import Retry
from bot.model.interruptions import Interruption
from bot.model.requests import Consent


class Stop(BaseModel, frozen=True):
    """The stop of one workload. It is recorded before it is sent."""

    work: Workload
    tried_at: float
    forced: bool = False
    accepted_at: float | None = None
    trouble: Retry | None = None


class CheckpointWait(BaseModel, frozen=True):
    """The wait for one checkpoint. It is recorded before the signal, which is sent only once."""

    since: float
    due_by: float | None
    """When the wait times out. None if the stop's own signal is what asks for the checkpoint."""
    stamp: str | None
    """The marker's stamp when the wait began."""
    signalled: bool = False
    error: str = ""
    outlasted_grace: bool = False
    """True once the job was seen to run on until the end of its grace period."""


class Rerun(BaseModel, frozen=True):
    """The restart of a job that the checkpoint signal has killed. It is recorded beforehand."""

    is_done: bool = False
    trouble: Retry | None = None


class Rehearsal(BaseModel, frozen=True):
    """A trial of the job's checkpoint, which its owner has asked for. No node is drained."""

    asked_at: float
    consent: Consent | None = None
    """None until the owner has read the warning and agreed."""


class ConfirmedCheckpoint(BaseModel, frozen=True):
    """A checkpoint that was confirmed, by a changed marker or by the job's owner."""

    at: float
    gpu_hours: float
    """The GPU-hours that a stop would have lost without this checkpoint."""
    owner: str = ""
    """The job's owner, if it was the owner who confirmed the checkpoint."""


class OwnerNotice(BaseModel, frozen=True):
    """What the job's owner was last told will happen to the job, and when."""

    drain_id: int
    fate: str
    due: float


class Extension(BaseModel, frozen=True):
    """Extra time that the job's owner asked for."""

    at: float
    until: float
    total: float
    """Seconds granted by all of this move's extensions together."""


class Reservation(BaseModel, frozen=True):
    """The nodes reserved for the job's next run. It is recorded before the scheduler is asked."""

    nodes: tuple[str, ...]
    since: float
    tried_at: float
    placed: bool = False
    given_up: bool = False
    trouble: Retry | None = None


class Move(BaseModel):
    """The steps taken to get one job from one run to the next.

    A move begins from the drains of the job's nodes, from an interruption of the job, or from
    `keep_nodes`, which reserves a running job's nodes in case either comes. A rehearsal also has
    a move.
    """

    id: int = 0
    cluster: str
    work: Workload
    """The first of the job's workloads that was seen. For a gang, it represents all of them."""
    node: str
    drain_ids: tuple[int, ...]
    """The drains that want the job off their nodes. An interrupted job may have none."""
    opened_at: float
    dry_run: bool = False
    interruption: Interruption | None = None
    request_id: int | None = None
    """The request whose card shows the interruption."""

    owner_told: OwnerNotice | None = None
    owner_id: str = ""
    """The owner's chat ID, once it is known."""
    extension: Extension | None = None
    checkpoint: CheckpointWait | None = None
    saved: ConfirmedCheckpoint | None = None
    room: Reservation | None = None
    spares: tuple[str, ...] = ()
    idle_nodes: tuple[str, ...] = ()
    """The idle nodes that are reserved for the next run, where no spare fits."""
    passed_over: dict[str, str] = {}
    """For each spare that was tried in vain, why, as a predicate: "does not respond"."""
    replaced_in: float | None = None
    """Seconds that it took to reserve and open the spares."""
    stops: dict[str, Stop] = {}
    """The stop of each workload, keyed by `Workload.key`."""
    rerun: Rerun | None = None
    rehearsal: Rehearsal | None = None

    left_at: float | None = None
    """When the job was seen to have left the nodes. The bot then follows it until it runs again."""
    hastened_at: float | None = None
    shortened_at: float | None = None
    """When the job's time limit was last cut, to end before a reservation."""
    reported_waiting: bool = False
    over: bool = False
    """True if all that remains is to free the reservation."""
    closed_at: float | None = None

    @property
    def recovery(self) -> Interruption | None:
        """The job's interruption, for as long as the bot is still dealing with it."""
        return (
            None if not self.interruption or self.interruption.stage.is_over else self.interruption
        )

    @property
    def standby(self) -> str:
        """The spare that is checked in case the interrupted job needs one, if there is one."""
        return (self.interruption and self.interruption.standby) or ""

    @property
    def only_keeps_nodes(self) -> bool:
        """True if the job runs undisturbed, and the move is there only for its reservation."""
        return not (self.drain_ids or self.recovery or self.over) and self.left_at is None

    @property
    def has_place(self) -> bool:
        """True once the bot has begun to find the nodes for the job's next run."""
        return bool(self.spares or self.idle_nodes or self.passed_over)

    @property
    def was_disturbed(self) -> bool:
        return bool(self.stops) or self.was_signalled

    @property
    def was_signalled(self) -> bool:
        return bool(self.checkpoint and self.checkpoint.signalled)

    def sent(self, signal: str) -> bool:
        """True if the bot has sent the job this signal, named as in "USR1"."""
        return self.was_signalled and signal == self.work.saving.signal.removeprefix("B:")
