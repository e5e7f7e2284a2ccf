"""Lend a parked spare to a node's `pair` check, and take it back when a job needs it."""

from collections import Counter

from bot.checks import validation
from bot.config.repair import PAIR
from bot.model import Drain, DrainPhase, Event, Node, SpareSlot, SpareState, Verdict
from bot.passes.context import PassContext
from bot.prose import literal
from bot.spares import matching, slots


def arrange(ctx: PassContext) -> None:
    """This runs before the checks do, so that each finds its partner or its verdict."""
    due = [drain for drain in ctx.drains if _next_is_pair(drain)]
    by_partner = {drain.checks[_index(drain)].partner: drain for drain in due}
    lent = [slot for slot in ctx.spare_slots if slot.state is SpareState.PAIRING]
    ctx.each(lent, lambda ctx, slot: _follow(ctx, slot, by_partner.get(slot.node)))
    ctx.each(due, _find_partner)


def _next_is_pair(drain: Drain) -> bool:
    if drain.phase is not DrainPhase.CHECKING or drain.failed_check:
        return False
    return next((run.name for run in drain.checks if not run.verdict), "") == PAIR


def _index(drain: Drain) -> int:
    return [run.name for run in drain.checks].index(PAIR)


def _follow(ctx: PassContext, slot: SpareSlot, drain: Drain | None) -> None:
    node = ctx.nodes.get(slot.node)
    if not (drain and node) or ctx.drain_on(slot.node) or _is_needed(ctx, node):
        slots.enter(ctx, slot, SpareState.CLEARING, not_before=0)
        ctx.look_at(slot.node, ctx.now)


def _is_needed(ctx: PassContext, spare: Node) -> bool:
    """True if a job that is being moved has found no spare, and this one is of its kind."""
    moves = (move for move in ctx.open_moves if not move.over)
    drains = filter(None, (ctx.drain_on(name) for move in moves for name in move.work.nodes))
    lacking = (ctx.nodes.get(drain.node) for drain in drains if drain.spare == "")
    return any(node and matching.can_replace(spare, node) for node in lacking)


def _find_partner(ctx: PassContext, drain: Drain) -> None:
    index, node = _index(drain), ctx.nodes.get(drain.node)
    slot = slots.given(ctx, drain.checks[index].partner)
    if (slot and slot.state is SpareState.PAIRING) or not node or ctx.why_frozen(drain):
        return
    validation.update(ctx, drain, index, partner="", started_at=None)
    awake = (each for each in _trusted(ctx) if not (each.is_asleep or _is_needed(ctx, each)))
    if drain.dry_run:
        validation.record(ctx, drain, index, Verdict.PASS, "this is a dry run, so it did not run")
    elif spare := matching.best(awake, node):
        slot = next(slot for slot in ctx.spare_slots if slot.node == spare.name)
        slots.enter(ctx, slot, SpareState.PAIRING)
        validation.update(ctx, drain, index, partner=spare.name)
    elif _will_be_free(ctx, node):
        ctx.look_soon(drain.node, drain.since)
        return
    else:
        why = "no healthy spare of the node's type is ready to be its other end"
        validation.record(ctx, drain, index, Verdict.COULD_NOT_RUN, why)
    ctx.look_at(drain.node, ctx.now)


def _trusted(ctx: PassContext) -> list[Node]:
    """The ready spares that no node has failed with; else those that only one has failed with."""
    runs = filter(None, (drain.failed_check for drain in ctx.drains))
    failures = Counter(run.partner for run in runs if run.verdict is Verdict.FAIL)
    ready = slots.ready(ctx)
    for spare in ready:
        if failures[spare.name] > 1 and ctx.ledger.is_first_today(
            f"pair {ctx.cluster} {spare.name}"
        ):
            text = (
                f"{failures[spare.name]} nodes have failed the check pair with spare "
                f"{literal(spare.name)}, so the spare may be the one at fault. I pair no more "
                "nodes with it. Drain it, and then Return those nodes."
            )
            ctx.ledger.announce(Event.CHECK_FAILED, text)
    unblamed = [spare for spare in ready if not failures[spare.name]]
    return unblamed or [spare for spare in ready if failures[spare.name] == 1]


def _will_be_free(ctx: PassContext, node: Node) -> bool:
    """True if a fitting spare is only a standby, is in another node's check, or clears up."""
    for slot in ctx.spare_slots:
        is_wanted = slots.moves_that_want(ctx, slot.node)
        is_returning = slot.state is SpareState.PROMISED and not is_wanted
        is_in_a_check = slot.state in (SpareState.PAIRING, SpareState.CLEARING)
        is_busy = is_returning or is_in_a_check or slots.standing_by_for(ctx, slot)
        if is_busy and matching.can_replace(ctx.nodes.get(slot.node, Node("")), node):
            return True
    return False
