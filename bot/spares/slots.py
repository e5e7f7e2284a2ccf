"""The changes that a spare slot goes through, and what the slots hold at present."""

from collections.abc import Collection, Iterable
from functools import partial

from bot.checks.ladder import RELAPSE_WITHIN
from bot.model import Event, Move, Node, Place, SpareSlot, SpareState, Workload
from bot.passes.context import PassContext
from bot.prose import literal
from bot.spares import matching
from bot.spares.fitting import Fit
from bot.units import DAY

GIVE_UP_OPENING = 30.0
SLEPT_IN = "did not power on in time"


def ready(ctx: PassContext) -> list[Node]:
    return matching.ready(ctx.spare_slots, ctx.nodes, {drain.node for drain in ctx.drains})


def available(ctx: PassContext) -> list[Node]:
    """The spares that a job can be promised."""
    standbys = map(ctx.nodes.get, _standbys(ctx))
    return [*(node for node in standbys if node and _seems_well(ctx, node)), *ready(ctx)]


def _standbys(ctx: PassContext) -> list[str]:
    unpromised = (slot for slot in ctx.spare_slots if slot.state.is_given and not slot.drain_id)
    return [slot.node for slot in unpromised if standing_by_for(ctx, slot)]


def _seems_well(ctx: PassContext, node: Node) -> bool:
    """Unlike a ready spare, one that is being checked may show as open and busy."""
    return node.responding and not (ctx.is_foreign(node) or ctx.drain_on(node.name))


def fit_of(ctx: PassContext, work: Workload) -> Fit:
    relapsed, just_back = partial(has_relapsed, ctx), partial(_is_just_back, ctx)
    return Fit(work, ctx.nodes, ctx.reservations, ctx.now, relapsed, just_back, _standbys(ctx))


def has_relapsed(ctx: PassContext, name: str) -> bool:
    """True if, in the last month, the node has had a fault soon after its return from another."""
    place = Place(ctx.cluster, name)
    return ctx.store.drains.has_relapsed(place, ctx.now - matching.MONTH, RELAPSE_WITHIN)


def _is_just_back(ctx: PassContext, name: str) -> bool:
    """True if the node has returned from a fault in the last day. Many relapses come that soon."""
    return ctx.store.drains.has_returned_from_a_fault(Place(ctx.cluster, name), ctx.now - DAY)


def passed_over(ctx: PassContext, work: Workload) -> dict[str, str]:
    """The spares that have been tried for the job in vain, each with the reason."""
    move = ctx.unfinished_move(work)
    return move.passed_over if move else {}


def best_for(ctx: PassContext, work: Workload, replaced: str) -> Node | None:
    """The available spare that best takes the place of one of the job's nodes."""
    spares = untried(ctx, work, available(ctx))
    return fit_of(ctx, work).best(spares, ctx.nodes.get(replaced, Node("")))


def untried(ctx: PassContext, work: Workload, spares: Iterable[Node]) -> list[Node]:
    """These spares, less those that the job has tried in vain or blames for its stop."""
    move = ctx.unfinished_move(work)
    barred = {*passed_over(ctx, work), *(move.recovery.blamed if move and move.recovery else ())}
    return [node for node in spares if node.name not in barred]


def give(ctx: PassContext, name: str, *, dry_run: bool, drain_id: int | None = None) -> None:
    """Promise an available spare. A standby keeps the checks that it has passed."""
    slot = next(slot for slot in ctx.spare_slots if slot.node == name)
    if slot.state is SpareState.PARKED:
        enter(ctx, slot, SpareState.PROMISED, checks_done=0)
    withdraw(ctx, slot)
    ctx.store.spare_slots.change(slot, drain_id=drain_id, dry_run=dry_run)


def given(ctx: PassContext, name: str) -> SpareSlot | None:
    return next((s for s in ctx.spare_slots if s.node == name and s.state.is_given), None)


def can_borrow(work: Workload) -> bool:
    """False for a job with its own reservation, since only a drain can swap a spare into that."""
    return not work.needs.reservation


def lent_to(ctx: PassContext, move: Move, lost: Collection[str] = ()) -> list[str]:
    """The move's spares that were promised to no drain, or to the drain of a node in `lost`."""
    lent = (s for s in ctx.spare_slots if s.state.is_given and s.node in move.spares)
    return [s.node for s in lent if not s.drain_id or ctx.store.drains[s.drain_id].node in lost]


def promised_for(ctx: PassContext, name: str) -> Node | None:
    """The spare that has been promised in place of this node, if it can still be counted on."""
    drain = ctx.drain_on(name)
    if not (drain and drain.spare):
        return None
    slot = given(ctx, drain.spare)
    return None if slot and has_stayed_silent(ctx, slot) else ctx.nodes.get(drain.spare)


def has_stayed_silent(ctx: PassContext, slot: SpareSlot) -> bool:
    """True if an open spare does not respond. Slurm says so of any resumed node, until a ping."""
    node = ctx.nodes.get(slot.node)
    is_silent = node is not None and not (node.responding or node.is_asleep)
    return slot.state is SpareState.LENT and is_silent and ctx.now - slot.since > GIVE_UP_OPENING


def moves_that_want(ctx: PassContext, name: str) -> list[Move]:
    moves = (move for move in ctx.open_moves if not move.over)
    return [move for move in moves if name in move.spares or name == move.standby]


def standing_by_for(ctx: PassContext, slot: SpareSlot) -> Move | None:
    """The move whose standby the spare is, if it is one."""
    moves = (move for move in ctx.open_moves if move.standby)
    return next((move for move in moves if move.standby == slot.node), None)


def end_standby(ctx: PassContext, move: Move) -> None:
    """Give up the move's claim to its standby. If nothing else wants that, it is parked again."""
    if name := move.standby:
        ctx.change_interruption(move, standby="")
        ctx.look_at(name, ctx.now)


def has_alternative(ctx: PassContext, slot: SpareSlot) -> bool:
    """True if another spare could take the place of the slot's, for each job that waits for it."""
    moves = moves_that_want(ctx, slot.node)
    # A spare that was promised to no drain needs another of its own kind.
    like = ctx.store.drains[slot.drain_id].node if slot.drain_id else slot.node
    return bool(moves) and all(best_for(ctx, move.work, like) for move in moves)


def pass_over(ctx: PassContext, slot: SpareSlot, why: str) -> None:
    """Take the spare away from its jobs, so that they get another. `why` is a predicate."""
    for move in moves_that_want(ctx, slot.node):
        others = tuple(name for name in move.spares if name != slot.node)
        ctx.store.moves.change(move, spares=others, passed_over=move.passed_over | {slot.node: why})
        text = f"Spare {literal(slot.node)} is passed over, since it {why}."
        ctx.ledger.tell(move, Event.SPARE_PASSED_OVER, text)
        ctx.look_at(move.node, ctx.now)
    withdraw(ctx, slot)
    if slot.state is SpareState.LENT:
        enter(ctx, slot, SpareState.PARKING)
    elif slot.state is SpareState.CHECKING:
        enter(ctx, slot, SpareState.CLEARING)
    else:
        enter(ctx, slot, SpareState.PARKED)


def reconsider(ctx: PassContext, node: Node) -> None:
    """Offer a spare to its jobs again, if its only fault was to power on late."""
    if node.is_asleep or not node.responding:
        return
    for move in ctx.open_moves:
        if move.passed_over.get(node.name, "").startswith(SLEPT_IN):
            others = {name: why for name, why in move.passed_over.items() if name != node.name}
            ctx.store.moves.change(move, passed_over=others)


def withdraw(ctx: PassContext, slot: SpareSlot) -> None:
    """Take back the slot's promise, so that its drain can be promised another spare."""
    if move := standing_by_for(ctx, slot):
        end_standby(ctx, move)
    if slot.drain_id:
        drain = ctx.store.drains[slot.drain_id]
        ctx.ledger.change(drain, spare=None)
        ctx.store.spare_slots.change(slot, drain_id=None)


def enter(ctx: PassContext, slot: SpareSlot, state: SpareState, **fields: object) -> None:
    ctx.store.spare_slots.change(slot, state=state, since=ctx.now, trouble=None, **fields)


def is_being_parked(ctx: PassContext, slot: SpareSlot) -> bool:
    """True while an open spare is about to be parked again, unless that is taking too long."""
    is_parking = slot.state is SpareState.PARKING and ctx.now - slot.since < GIVE_UP_OPENING
    return is_parking or slot.state in (SpareState.OPENING, SpareState.LENT)
