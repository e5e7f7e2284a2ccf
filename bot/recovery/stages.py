"""Take an interrupted job from its card to the queue. From there `jobs.restarts` follows it."""

from collections.abc import Callable

from bot.jobs import reserving, restarts
from bot.model import (
    Event,
    Move,
    RecoveryStage,
    Way,
)
from bot.passes.context import PassContext
from bot.passes.steps import RecoveryStep
from bot.ports import RestartingScheduler
from bot.prose import duration, who
from bot.recovery import opt_in, quick_checks, standby
from bot.recovery.progress import (
    FORGOTTEN,
    call_if_stuck,
    go_on,
    hand_over,
    held_note,
    interruption_of,
    may_act,
)
from bot.recovery.reacting import has_changed_course
from bot.recovery.stopping import stop_hung_run


def advance(ctx: PassContext) -> None:
    """Move each recovery on as far as it can go. The largest job has the first pick of spares."""
    moves = [move for move in ctx.open_moves if move.recovery and not move.over]
    ctx.each(sorted(moves, key=lambda move: -interruption_of(move).gpus), _advance)


def _advance(ctx: PassContext, move: Move) -> None:
    stage = None
    while move.recovery and move.recovery.stage is not stage and not ctx.is_moving(move):
        stage = move.recovery.stage
        run = ctx.run_of(move.work)
        if stage is not RecoveryStage.FOLLOWING and not has_changed_course(ctx, move, run):
            _WORK_OF_STAGE[stage](ctx, move)
    standby.tend(ctx, move)
    call_if_stuck(ctx, move)


def _ask(ctx: PassContext, move: Move) -> None:
    _take_approval_from_drains(ctx, move)
    found = interruption_of(move)
    if found.consent and may_act(ctx, move):
        go_on(ctx, move)
    found, ttl = interruption_of(move), ctx.policy.proposal_ttl
    if found.stage is not RecoveryStage.ASKING:
        return
    if ctx.now - found.since >= ttl:
        restarts.give_up(ctx, move, f"No one answered in {duration(ttl)}.{held_note(move)}")
    elif found.consent and not ctx.why_frozen(move):
        reserving.reserve_nodes(ctx, move)
    elif not found.consent and move.left_at is not None:
        reserving.give_back(ctx, move)


def _take_approval_from_drains(ctx: PassContext, move: Move) -> None:
    """A person's Approve on the bad node's drain covers the job, if their card named it."""
    found = interruption_of(move)
    if move.work.protected or (found.consent and not found.is_automatic):
        return
    for drain in filter(None, map(ctx.drain_on, found.blamed)):
        # “Let it finish” is no approval to stop a job that still runs.
        covers = drain.plan and (move.left_at is not None or drain.plan.way is not Way.FINISH)
        approval = drain.approval if covers and drain.request_id == move.request_id else None
        # A roll's approval has seen no prices, and its card names no job.
        if approval and approval.priced_at is not None and approval.revision >= found.revision:
            ctx.change_interruption(move, consent=approval, note="")
            text = f"The approval by {who(approval.by)} covers a restart of {move.work.job_title}."
            ctx.ledger.tell(move, Event.RESTART_APPROVED, text, by=approval.by)
            return


def _check(ctx: PassContext, move: Move) -> None:
    if not quick_checks.next_check(ctx, move):
        go_on(ctx, move)
    elif may_act(ctx, move) and reserving.reserve_nodes(ctx, move):
        quick_checks.run_next(ctx, move)


def _restart(ctx: PassContext, move: Move) -> None:
    if not interruption_of(move).restarted_at:
        # A fault may have been reported since this stage began.
        go_on(ctx, move)
    found = interruption_of(move)
    if found.stage is not RecoveryStage.RESTARTING or not may_act(ctx, move):
        return
    if not reserving.reserve_nodes(ctx, move):
        return
    left = opt_in.time_left(move)
    if not found.restarted_at:
        assert found.consent
        ctx.change_interruption(move, restarted_at=ctx.now)
        limit = "" if left is None else f", with the {duration(left)} left of its time limit"
        text = f"I am restarting {move.work.job_title}{limit}."
        ctx.ledger.tell(move, Event.RESTARTING, text, by=found.consent.by)
    ctx.send(Restart(move, None if left is None else max(left, opt_in.LEAST_TIME_LEFT)))


_WORK_OF_STAGE: dict[RecoveryStage, Callable[[PassContext, Move], None]] = {
    RecoveryStage.WATCHING: lambda ctx, move: None,
    RecoveryStage.ASKING: _ask,
    RecoveryStage.STOPPING: stop_hung_run,
    RecoveryStage.CHECKING: _check,
    RecoveryStage.RESTARTING: _restart,
}


class Restart(RecoveryStep):
    def __init__(self, move: Move, time_left: float | None) -> None:
        super().__init__(move)
        self._time_left, self._was_remembered = time_left, True

    async def call(self, scheduler: RestartingScheduler) -> None:
        self._was_remembered = await scheduler.restart(
            self.move.work, self.reservation_id, self._time_left
        )

    def succeeded(self, ctx: PassContext, move: Move) -> None:
        if self._was_remembered:
            hand_over(ctx, move)
        else:
            restarts.give_up(ctx, move, FORGOTTEN)
