"""What stopping work throws away, and which way to drain is therefore recommended."""

from collections.abc import Sequence

from bot.config import Policy
from bot.model import Drain, Plan, Severity, Way, Workload
from bot.units import HOUR, MINUTE

PRICES_LAST = 15 * MINUTE
"""A card's prices are drawn again this often, and a person's consent allows for that."""


def gpus_of(work: Workload, drain: Drain) -> int:
    """Where the scheduler does not say, assume that it has the whole of each node."""
    return drain.gpus * max(1, len(work.nodes)) if work.gpus is None else work.gpus


def loss(work: Workload, drain: Drain, at: float) -> float:
    """The GPU-hours that a stop at this moment throws away, over the whole job."""
    if work.replaceable:
        return 0.0
    return gpus_of(work, drain) * max(0.0, at - (work.started_at or at)) / HOUR


def recommend(drains: Sequence[Drain], policy: Policy, now: float) -> Plan:
    critical = any(drain.severity is Severity.CRITICAL for drain in drains)
    cheap = all(
        loss(work, drain, now) <= policy.max_loss for drain in drains for work in drain.workloads
    )
    return Plan(way=Way.STOP if critical and cheap else Way.FINISH, deadline=policy.drain_deadline)
