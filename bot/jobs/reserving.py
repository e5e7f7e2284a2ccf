"""Before a job is disturbed, find spares for its bad nodes and reserve nodes for its next run."""

from collections.abc import Collection, Sequence
from enum import Enum, auto

from bot.model import (
    Cause,
    Event,
    Move,
    Node,
    Reservation,
    ReservedNodes,
    Workload,
    revised,
)
from bot.passes.context import PassContext
from bot.passes.steps import MoveStep
from bot.ports import Scheduler
from bot.spares import pool, slots, swapping
from bot.spares.next_runs import FreeNodes, has_whole_nodes, lost_without_a_drain, unusable_nodes
from bot.units import MINUTE

RESERVATION_LASTS = 30 * MINUTE
# A reservation that keeps failing is given up after this long, so that the drain can go on.
WORTH_WAITING = 30.0


class _Readiness(Enum):
    NOT_READY = auto()
    BEING_CHECKED = auto()
    """The nodes are reserved and the spares are up. Only the spares' quick checks are left."""
    READY = auto()


def reserve_nodes(ctx: PassContext, move: Move) -> bool:
    """Reserve nodes and open spares for the job's next run. True once nothing is left to await."""
    return _prepare(ctx, move) is _Readiness.READY


def may_be_signalled(ctx: PassContext, move: Move, work: Workload) -> bool:
    """Do as `reserve_nodes` does. True also if only the spares' quick checks are left to await.

    Any job may leave its nodes on the signal, and one with no marker always does. So only a job
    with a marker saves meanwhile, and only if another spare could take the place of a sick one.
    """
    readiness = _prepare(ctx, move)
    if readiness is not _Readiness.BEING_CHECKED:
        return readiness is _Readiness.READY
    given = filter(None, (slots.given(ctx, name) for name in move.spares))
    return bool(work.saving.path) and all(slots.has_alternative(ctx, slot) for slot in given)


def _prepare(ctx: PassContext, move: Move) -> _Readiness:
    recovery = move.recovery
    bad = unusable_nodes(ctx, move.work) | (recovery.blamed.keys() if recovery else set())
    stand_ins = _stand_ins(ctx, move, bad)
    spares = _lend(ctx, move, ()) if stand_ins else _spares_for(ctx, move, bad)
    ctx.store.moves.change(move, spares=tuple(sorted(spares)), idle_nodes=_idle_nodes(ctx, move))
    # An interrupted job's nodes are free for the taking, so they are reserved with no spare too.
    if not (spares or move.idle_nodes or (recovery and has_whole_nodes(ctx, move.work))):
        return _Readiness.READY
    left_out = _left_out(ctx, move, bad)
    healthy = {name for name in move.work.nodes if not (name in left_out or _is_out(ctx, name))}
    # A spare that was passed over stays reserved until it is parked, or the queue would get it.
    leaving = [name for name in move.passed_over if pool.is_parking(ctx, [name])]
    kept = tuple(sorted({*healthy, *spares, *stand_ins, *move.idle_nodes, *leaving}))
    if not _keep_for_job(ctx, move, kept):
        ctx.look_soon(move.node, ctx.now)
        return _Readiness.NOT_READY
    return _open(ctx, move, spares) if _are_still_idle(ctx, move) else _Readiness.NOT_READY


def _open(ctx: PassContext, move: Move, spares: Sequence[str]) -> _Readiness:
    if opening := [name for name in spares if not pool.open_spare(ctx, name)]:
        ctx.look_soon(move.node, ctx.now)
        is_checked = all(pool.is_being_checked(ctx, name) for name in opening)
        return _Readiness.BEING_CHECKED if is_checked else _Readiness.NOT_READY
    if move.replaced_in is None and spares:
        began = max(move.room.since if move.room else ctx.now, _wanted_since(ctx, move))
        ctx.store.moves.change(move, replaced_in=ctx.now - began)
    return _Readiness.READY


def _idle_nodes(ctx: PassContext, move: Move) -> tuple[str, ...]:
    """The idle nodes on which the card has planned the job's next run, if they can be reserved."""
    work = move.work
    if move.recovery or work.no_room or not has_whole_nodes(ctx, work):
        return ()
    if move.left_at is not None:
        # If the job shows on the node again, the card's plan for it belongs to a later move.
        return move.idle_nodes
    seen = (each for number in move.drain_ids for each in ctx.store.drains[number].work or ())
    plans = (each.next_run for each in seen if each.next_run and each.work.job == work.job)
    return next((plan.idle_nodes for plan in plans), move.idle_nodes)


def _are_still_idle(ctx: PassContext, move: Move) -> bool:
    """True if this pass has read the idle nodes. A job may have taken one since the last poll."""
    if move.was_disturbed or all(map(ctx.fresh, move.idle_nodes)):
        return True
    drained = (ctx.store.drains[number].node for number in move.drain_ids)
    for name in (*drained, *move.idle_nodes):
        ctx.look_at(name, ctx.now)
    return False


def _keep_for_job(ctx: PassContext, move: Move, nodes: tuple[str, ...]) -> bool:
    """Keep waiting jobs off these nodes, by the job's own reservation or by one of ours."""
    if not move.work.needs.reservation:
        return ensure_reservation(ctx, move, nodes)
    swapped = [swapping.ensure(ctx, move, name) for name in move.spares]
    return all(swapped)


def _left_out(ctx: PassContext, move: Move, bad: set[str]) -> set[str]:
    """The job's nodes that are left out of its reservation."""
    if not (recovery := move.recovery):
        return bad
    # Under `restart=` the job waits until a bad node is closed. Until then, no other job gets it.
    still_open = {name for name in bad if recovery.is_automatic and not ctx.is_closed(name)}
    return (bad - (set() if recovery.restarted_at else still_open)) | recovery.taken.keys()


def _is_out(ctx: PassContext, name: str) -> bool:
    return name not in ctx.nodes or ctx.nodes[name].out


def _wanted_since(ctx: PassContext, move: Move) -> float:
    """When a spare was first wanted. With `keep_nodes`, the reservation is far older."""
    approvals = (ctx.store.drains[drain_id].approval for drain_id in move.drain_ids)
    noticed = [move.recovery.noticed_at] if move.recovery else []
    return min([*noticed, *(approval.at for approval in approvals if approval)], default=0)


def _spares_for(ctx: PassContext, move: Move, bad: set[str]) -> list[str]:
    lost = lost_without_a_drain(ctx, move.work)
    promised = _replace(ctx, move, sorted(bad - lost))
    return promised + _lend(ctx, move, lost if slots.can_borrow(move.work) else ())


def _replace(ctx: PassContext, move: Move, bad: Sequence[str]) -> list[str]:
    """The spares that are promised in place of these nodes."""
    drains = list(filter(None, map(ctx.drain_on, bad)))
    for drain in drains:
        if drain.moves_work and move.left_at is None:
            ctx.join_move(drain, move.work)
        pool.promise(ctx, drain, move.work)
    return [drain.spare for drain in drains if drain.spare]


def _lend(ctx: PassContext, move: Move, lost: Collection[str]) -> list[str]:
    """A spare for each node in `lost`, and those that people have asked for by hand."""
    lent = slots.lent_to(ctx, move, lost)
    asked = move.recovery.spares_asked if move.recovery else 0
    places = [*sorted(lost), *[""] * asked]
    while len(lent) < len(places) and (name := pool.lend(ctx, move, places[len(lent)])):
        lent.append(name)
    if len(lent) < len(lost) and move.left_at is not None:
        # A spare that was parked under the job is ready as soon as it is seen to be empty.
        for name in sorted(n for n in lost if n in ctx.nodes and ctx.nodes[n].busy):
            ctx.look_soon(name, move.left_at)
    if (granted := max(0, len(lent) - len(lost))) < asked:
        ctx.change_interruption(move, spares_asked=granted)
        text = f"No spare that {move.work.job_title} could run on is ready."
        ctx.ledger.tell(move, Event.NO_SPARE, text)
    return lent


def _stand_ins(ctx: PassContext, move: Move, bad: Collection[str]) -> tuple[str, ...]:
    """Idle nodes that make a spare needless.

    They are in the job's own reservation, or else the scheduler has requeued the job already.
    """
    recovery, fit = move.recovery, slots.fit_of(ctx, move.work)
    if move.work.needs.reservation:
        return () if move.spares else FreeNodes(ctx).stand_ins(fit, {*bad, *fit.strays})
    if not recovery or recovery.cause is not Cause.NODE_LOST or not ctx.restarter:
        return ()
    if recovery.stand_ins is None:
        ctx.change_interruption(move, stand_ins=FreeNodes(ctx).stand_ins(fit, bad))
    assert move.interruption
    return move.interruption.stand_ins or ()


def give_back(ctx: PassContext, move: Move) -> None:
    """Free the spares and the reservation of a job that may wait long for a person."""
    spares = move.spares
    ctx.store.moves.change(move, spares=())
    for name in spares:
        ctx.look_at(name, ctx.now)
    if spares or pool.is_parking(ctx, move.room.nodes if move.room else ()):
        ctx.look_soon(move.node, ctx.now)
    elif move.room and not ctx.why_frozen(move) and ctx.is_due(move.node, move.room.trouble):
        ctx.send(Unreserve(move))


def ensure_reservation(ctx: PassContext, move: Move, nodes: tuple[str, ...]) -> bool:
    """Place or renew the reservation. True if it is in place, impossible or given up."""
    reservation = move.room
    if not nodes or move.work.no_room or (reservation and reservation.given_up):
        return True
    if (
        reservation
        and reservation.placed
        and reservation.nodes == nodes
        and ctx.now < reservation.tried_at + RESERVATION_LASTS / 2
    ):
        return True
    retry = reservation.trouble if reservation else None
    if reservation and retry and (retry.refused or ctx.now - retry.since > WORTH_WAITING):
        ctx.store.moves.change(move, room=revised(reservation, given_up=True))
        text = f"The place of {move.work.job_title} is not guaranteed: {retry.message}"
        ctx.ledger.tell(move, Event.NO_ROOM, text)
        return True
    if ctx.is_due(move.node, retry):
        since = reservation.since if reservation else ctx.now
        attempt = Reservation(nodes=nodes, since=since, tried_at=ctx.now, trouble=retry)
        ctx.store.moves.change(move, room=attempt)
        ctx.send(Reserve(move))
    return False


class Reserve(MoveStep):
    async def perform(self, scheduler: Scheduler, nodes: Sequence[Node]) -> None:
        assert self.move.room
        reserved = ReservedNodes(self.move.id, self.move.room.nodes, RESERVATION_LASTS)
        await scheduler.keep_room(self.move.work, reserved)

    def note(self, ctx: PassContext, move: Move) -> None:
        assert move.room
        retry = self.trouble(ctx, move.node, move.room.trouble)
        ctx.store.moves.change(move, room=revised(move.room, placed=not retry, trouble=retry))


class Unreserve(MoveStep):
    async def perform(self, scheduler: Scheduler, nodes: Sequence[Node]) -> None:
        await scheduler.free_room(self.move.work, self.move.id)

    def note(self, ctx: PassContext, move: Move) -> None:
        assert move.room
        retry = self.trouble(ctx, move.node, move.room.trouble)
        ctx.store.moves.change(move, room=retry and revised(move.room, trouble=retry))
