"""Empty a draining node: leave each workload alone, stop it, or say why it blocks."""

from dataclasses import dataclass

from bot import cost
from bot.config import Policy
from bot.lifecycle import State
from bot.model import Drain, HoldKind, Move, Sighting, Way, Workload, policy_actor
from bot.prose import duration, some, when
from bot.reconciler.passes import PATIENCE, Pass
from bot.reconciler.steps import Stop
from bot.units import MINUTE

# A stop this late would surprise people, so it is announced and put off.
OVERDUE, POSTPONEMENT = 5 * MINUTE, 10 * MINUTE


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
    at_once = drain.plan.way is Way.STOP and sighting.covered_by(drain.approval)
    if deadline is not None and policy.force_at_deadline and now >= deadline:
        by = policy_actor("force_at_deadline").id
        return Order(deadline, "the deadline has come, and force_at_deadline is on", by, force=True)
    if at_once:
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


def notice_if_empty(this: Pass, drain: Drain) -> None:
    hold = this.hold(drain, HoldKind.ISOLATION)
    closed = hold and hold.placed and not drain.ending
    if closed and drain.work == () and not this.nodes[drain.node].busy:
        this.ledger.answered(drain)
        took = duration(this.now - drain.since)
        text = f"Drained in {took}: empty and out of service, ready for repair."
        this.ledger.transition(drain, State.OUT_OF_SERVICE, text)


def evacuate(this: Pass, drain: Drain) -> None:
    if drain.deadline_at and drain.deadline_at > this.now:
        this.look_at(drain.node, drain.deadline_at)
    if not drain.work:
        _wait_for_the_unseen(this, drain)
    starting: dict[Order, list[Workload]] = {}
    for sighting in drain.work or ():
        if order := _tend(this, drain, sighting):
            starting.setdefault(order, []).append(sighting.work)
    if any(this.now - order.due > OVERDUE for order in starting):
        _postpone(this, drain)
        return
    for order, works in starting.items():
        text = f"Stopping {some([work.title for work in works])}: {order.why}."
        this.ledger.record(drain, "stopping", text, by=order.by)
        for work in works:
            move = this.moves.get(work.key) or this.store.moves.add(
                Move(cluster=this.cluster, work=work, opened_at=this.now)
            )
            this.moves[work.key] = move
            this.store.moves.change(move, forced=order.force, stopped_at=None, trouble=None)
            _send(this, drain, move, work)


def close_moves(this: Pass) -> None:
    present = {
        work.key
        for drain in this.drains
        if drain.state is State.DRAINING
        for work in drain.workloads
    }
    for key, move in this.moves.items():
        if key not in present and key not in this.unsettled:
            this.store.moves.change(move, closed_at=this.now)


def _tend(this: Pass, drain: Drain, sighting: Sighting) -> Order | None:
    """See to one workload. Gives the order if a stop is to be started now."""
    work, move = sighting.work, this.moves.get(sighting.work.key)
    order = order_for(drain, sighting, this.policy, this.now)
    if order and (due := max(order.due, drain.postponed_to or 0)) > this.now:
        this.look_at(drain.node, due)
        order = None
    elif order:
        order = Order(due, order.why, order.by, order.force)

    if work.key in this.unsettled or any(work.key in step.touches for step in this.steps):
        this.look_soon(drain.node, this.now)
        return None
    leaving = work.stopping or bool(move and move.stopped_at)
    if move and not leaving and this.now - move.tried_at > OVERDUE + this.policy.poll:
        # A stop that never went through, long ago, has to be ordered and announced afresh.
        this.store.moves.change(this.moves.pop(work.key), closed_at=this.now)
        move = None
    # Force is for what will not go otherwise: work that is leaving keeps its time to clean up.
    if order and order.force and not (move and move.forced) and (work.stuck or not leaving):
        return order
    if leaving:
        _watch_it_leave(this, drain, work, (move and move.stopped_at) or sighting.at)
    elif order and not order.force and (why := protection(drain, sighting, this.policy, this.now)):
        this.blocks[drain.id].append(why)
    elif order and not move:
        return order
    elif order and move and this.may_try(drain, move.trouble):
        this.store.moves.change(move, forced=order.force)
        _send(this, drain, move, work)
    return None


def _send(this: Pass, drain: Drain, move: Move, work: Workload) -> None:
    this.store.moves.change(move, work=work, tried_at=this.now)
    this.steps.append(Stop(move, this.nodes[drain.node]))


def _watch_it_leave(this: Pass, drain: Drain, work: Workload, since: float) -> None:
    this.look_soon(drain.node, since)
    late = drain.deadline_at is not None and this.now > max(drain.deadline_at, since + PATIENCE)
    if work.stuck:
        this.blocks[drain.id].append(work.stuck)
    elif late:
        this.blocks[drain.id].append(f"{work.title} was told to stop, and is still on the node.")


def _wait_for_the_unseen(this: Pass, drain: Drain) -> None:
    text = "The scheduler lists no work here, yet does not show the node as empty."
    this.look_soon(drain.node, drain.since)
    if drain.deadline_at is not None and this.now > drain.deadline_at + PATIENCE:
        this.blocks[drain.id].append(
            f"{text} Look at the node, and at the bot's right to see all jobs."
        )
    else:
        this.waits[drain.id] = text


def _postpone(this: Pass, drain: Drain) -> None:
    until = this.now + POSTPONEMENT
    this.ledger.change(drain, postponed_to=until)
    text = f"A stop fell overdue while I could not act. It now waits until {when(until)}."
    this.ledger.record(drain, "postponed", text)
    this.look_at(drain.node, until)
