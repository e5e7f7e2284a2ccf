"""What is done to a job, once, however many of its nodes are being drained."""

from pydantic import BaseModel

from bot.model.cluster import Workload
from bot.model.drains import Trouble


class Stop(BaseModel, frozen=True):
    """The stop of one workload. It is recorded before it is sent."""

    work: Workload
    tried_at: float
    forced: bool = False
    accepted_at: float | None = None
    trouble: Trouble | None = None


class Move(BaseModel):
    id: int = 0
    cluster: str
    work: Workload
    """The first of the job's workloads that was seen; it speaks for a gang."""
    node: str
    drain_ids: tuple[int, ...]
    opened_at: float
    stops: dict[str, Stop] = {}
    """By workload key."""
    left_at: float | None = None
    """When it was seen to be off the nodes. From then on it is followed until it runs again."""
    reported_waiting: bool = False
    closed_at: float | None = None
