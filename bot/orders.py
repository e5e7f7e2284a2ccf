"""What a drain will do to a workload, and when. The reconciler and the card both ask here."""

from dataclasses import dataclass

from bot import cost
from bot.config import Policy
from bot.model import Drain, Sighting, Way, policy_actor


@dataclass(frozen=True)
class Order:
    """When a workload is to be stopped, why, and on whose word."""

    due: float
    why: str
    by: str
    force: bool = False


def order_for(drain: Drain, sighting: Sighting, policy: Policy, now: float) -> Order | None:
    """None while the work is to be left alone for as long as it runs."""
    assert drain.approval and drain.plan
    if drain.force and sighting.covered_by(drain.force):
        return Order(drain.force.at, "forced", drain.force.by, force=True)
    deadline = None if drain.deadline_at is None else max(drain.deadline_at, sighting.at)
    if deadline is not None and policy.force_at_deadline and now >= deadline:
        by = policy_actor("force_at_deadline").id
        return Order(deadline, "the deadline has come, and force_at_deadline is on", by, force=True)
    at_once = drain.plan.way is Way.STOP or sighting.work.replaceable
    if at_once and sighting.covered_by(drain.approval):
        return Order(max(drain.since, drain.approval.at), "as approved", drain.approval.by)
    return None if deadline is None else Order(deadline, "the deadline has come", drain.approval.by)


def protection(drain: Drain, sighting: Sighting, policy: Policy, now: float) -> str:
    """Why only force may stop the work; empty if it is not protected."""
    work, approval = sighting.work, drain.approval
    if work.protected:
        return f"{work.title} {work.protected}, so it is protected. Only Force stops it."
    accepted = 0.0
    chose_stop = drain.plan and drain.plan.way is Way.STOP and sighting.covered_by(approval)
    if chose_stop and approval and approval.priced_at is not None:
        accepted = cost.loss(work, drain, min(approval.at, approval.priced_at + cost.PRICES_LAST))
    if cost.loss(work, drain, now) - accepted > policy.max_loss:
        return (
            f"{work.title} would lose more than {policy.max_loss:g} GPU-hours (max_loss). "
            "Choose “Stop now” with its price in view, give it more time, or Force."
        )
    return ""
