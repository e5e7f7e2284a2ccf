"""Remove what keeps a moved job in the queue: a time limit that is too long, or the wrong spare."""

import math
from collections.abc import Sequence

from bot.drains import cost
from bot.model import Conflict, Event, Move, Node, SpareState, Whereabouts
from bot.passes.context import PassContext
from bot.passes.steps import MoveStep
from bot.ports import Scheduler, places_jobs
from bot.prose import duration, literal, when
from bot.spares import slots
from bot.spares.next_runs import FreeNodes, unusable_nodes

# The scheduler has this long to start a job on the nodes that are ready for it.
PATIENCE = 20.0


def still_needs_spares(ctx: PassContext, move: Move, found: Whereabouts) -> bool:
    """True if a job that a drain has stopped is to keep its spares, or get one that is now free."""
    if move.recovery or not (move.was_disturbed and move.drain_ids) or ctx.why_frozen(move):
        return False
    wants_one = move.has_place or found.lacks_nodes
    return bool(wants_one and unusable_nodes(ctx, move.work))


def remove(ctx: PassContext, move: Move, found: Whereabouts) -> None:
    if not found.lacks_nodes:
        return
    work, bad, fit = move.work, unusable_nodes(ctx, move.work), slots.fit_of(ctx, move.work)
    stand_ins = move.recovery.stand_ins or () if move.recovery else move.idle_nodes
    nodes = {*work.nodes, *stand_ins}.difference(bad).union(move.spares)
    has_enough = len(nodes) >= len(work.nodes)
    conflict = fit.conflict(nodes or bad, ctx.now) if work.nodes else None
    if conflict and ctx.now + (found.time_limit or math.inf) > conflict.starts_at:
        # A job that lacks nodes would gain nothing by a shorter limit.
        if has_enough or FreeNodes(ctx).stand_ins(fit, bad):
            _cut_time_limit(ctx, move, conflict)
    elif has_enough and not (move.recovery and move.recovery.taken):
        _try_other_spares(ctx, move)


def _cut_time_limit(ctx: PassContext, move: Move, conflict: Conflict) -> None:
    plans = (ctx.store.drains[drain_id].plan for drain_id in move.drain_ids)
    fits = conflict.time_that_fits(ctx.now)
    # The cut is judged as the card judged it, before the job saved.
    planned_at = max(move.opened_at, (move.left_at or ctx.now) - ctx.policy.checkpoint_timeout)
    is_useful = cost.time_that_fits(move.work, conflict, ctx.policy, planned_at)
    if not (fits and is_useful) or any(plan and plan.whole_limit for plan in plans):
        return
    if move.shortened_at is None:
        text = (
            f"The time limit of {move.work.job_title} is cut to {duration(fits)}, so that it can "
            f"start before the reservation {literal(conflict.name)} begins "
            f"{when(conflict.starts_at)}."
        )
        ctx.ledger.tell(move, Event.TIME_LIMIT_CUT, text)
        ctx.ledger.write_to_owner(move, Event.TIME_LIMIT_CUT, text)
    elif abs(ctx.now - move.shortened_at) < PATIENCE / 2:
        return
    ctx.store.moves.change(move, shortened_at=ctx.now)
    ctx.send(Shorten(move, fits))


def _try_other_spares(ctx: PassContext, move: Move) -> None:
    """The job has enough nodes and yet waits, so it needs something that the bot cannot see."""
    given = list(filter(None, (slots.given(ctx, name) for name in move.spares)))
    if not all(slot.state is SpareState.LENT for slot in given):
        return
    changes = [move.left_at, move.hastened_at, move.shortened_at]
    changes += [max(slot.since, slot.not_before) for slot in given]
    if ctx.now - max(filter(None, changes)) >= PATIENCE:
        # A spare with no drain may have been lent by hand, to a job that simply needs one more.
        for slot in given:
            if slot.drain_id and slots.has_alternative(ctx, slot):
                slots.pass_over(ctx, slot, "did not get the job started")


class Shorten(MoveStep):
    def __init__(self, move: Move, time_limit: float) -> None:
        super().__init__(move)
        self._time_limit = time_limit

    async def perform(self, scheduler: Scheduler, nodes: Sequence[Node]) -> None:
        if places_jobs(scheduler):
            await scheduler.shorten(self.move.work, self._time_limit)
