"""Which stage a recovery enters next, and whether it may act at all."""

from collections.abc import Sequence

from bot.drains import cost
from bot.jobs import evacuation, restarts
from bot.model import (
    POOL,
    RESTART_POLICY,
    Cause,
    Consent,
    Event,
    Interruption,
    Move,
    RecoveryStage,
    Severity,
    WatchedRun,
)
from bot.passes.context import BLOCKED_AFTER, PassContext
from bot.prose import literal, some
from bot.recovery import opt_in, quick_checks, wording

FORGOTTEN = (
    "The scheduler has already forgotten it, so it cannot be restarted. Submit it again, and "
    f"{literal('/drain lend JOB')} opens a spare for the new job."
)


def interruption_of(move: Move) -> Interruption:
    assert move.interruption
    return move.interruption


def enter(ctx: PassContext, move: Move, stage: RecoveryStage, note: str = "") -> None:
    if interruption_of(move).stage is not stage:
        ctx.change_interruption(
            move, stage=stage, since=ctx.now, retry=None, not_before=0, has_called=False
        )
    ctx.change_interruption(move, note=note)


def begin(ctx: PassContext, move: Move, run: WatchedRun) -> None:
    """Work out what the job has lost and what happens first, and tell on-call and the owner."""
    assert move.interruption
    cause, work = move.interruption.cause, run.work
    _count_loss(ctx, move, run)
    if not run.state.holds_nodes:
        ctx.store.moves.change(move, left_at=move.left_at or ctx.now)
    if cause is Cause.NODE_LOST:
        hand_over(ctx, move)
    elif cause is not Cause.NODE_SILENT:
        why_not = _why_never(ctx, move, run) or opt_in.why_not_allowed(ctx, move)
        consent = None if why_not else Consent(by=RESTART_POLICY.id, at=ctx.now)
        ctx.change_interruption(move, stage=RecoveryStage.ASKING, consent=consent, note=why_not)
        if consent:
            go_on(ctx, move)
    text = wording.in_full(move)
    needs_a_person = cause is Cause.STALL and not move.interruption.consent
    ctx.ledger.tell(move, Event.INTERRUPTED, text, urgent=needs_a_person)
    warning = "" if work.protected else work.restart_warning
    ctx.ledger.write_to_owner(move, Event.INTERRUPTED, f"{text} {warning}".strip())
    if cause is Cause.CRASH and (why := _why_never(ctx, move, run)):
        restarts.end_recovery(ctx, move, RecoveryStage.GIVEN_UP, why)


def _count_loss(ctx: PassContext, move: Move, run: WatchedRun) -> None:
    assert move.interruption
    saving, at = run.work.saving, move.interruption.at
    files = ((saving.path, saving.marker), (saving.heartbeat_path, saving.heartbeat))
    stamps = [marker.stamp for path, marker in files if path]
    ctx.change_interruption(
        move,
        outcome=run.outcome,
        unsaved=cost.unsaved(run.work, at),
        saved_at=cost.last_saved(run.work, at),
        stamps=() if None in stamps else tuple(stamps),
        had_heartbeat=bool(run.heartbeat and run.heartbeat.has_changed),
    )


def _why_never(ctx: PassContext, move: Move, run: WatchedRun) -> str:
    """A sentence on why no one can have the bot restart the job; empty if someone can."""
    if move.work.protected:
        return f"It {move.work.protected}, so I cannot restart it."
    return "" if run.is_listed else FORGOTTEN


def go_on(ctx: PassContext, move: Move) -> None:
    """Enter the first stage that a job which may be restarted still needs."""
    found = interruption_of(move)
    open_nodes = [name for name in found.blamed if not ctx.is_closed(name)]
    if found.cause is Cause.STALL and not found.stopped_at:
        enter(ctx, move, RecoveryStage.STOPPING)
    elif quick_checks.next_check(ctx, move):
        enter(ctx, move, RecoveryStage.CHECKING)
    elif open_nodes and (found.is_automatic or not _are_replaced(ctx, open_nodes)):
        _wait_until_closed(ctx, move, open_nodes)
    elif found.is_automatic and (why := opt_in.why_pointless(ctx, move)):
        ask_instead(ctx, move, why)
    else:
        enter(ctx, move, RecoveryStage.RESTARTING)


def _are_replaced(ctx: PassContext, nodes: Sequence[str]) -> bool:
    """False if the job could start on one of these nodes again, for want of a spare."""
    return all((drain := ctx.drain_on(name)) and drain.spare for name in nodes)


def _wait_until_closed(ctx: PassContext, move: Move, nodes: Sequence[str]) -> None:
    found, names = interruption_of(move), some([literal(name) for name in nodes])
    note = f"It is restarted once no new work can land on {names}.{held_note(move)}"
    enter(ctx, move, RecoveryStage.ASKING, note)
    if found.stopped_at and found.stage is not RecoveryStage.ASKING:
        text = f"{move.work.job_title} has been stopped. {note}"
        ctx.ledger.tell(move, Event.RESTART_WAITING, text)
        ctx.ledger.write_to_owner(move, Event.INTERRUPTED, text)


def held_note(move: Move) -> str:
    return " It is held in the queue." if interruption_of(move).stopped_at and move.left_at else ""


def ask_instead(ctx: PassContext, move: Move, why: str) -> None:
    """Take back what `restart=` allowed, and leave the decision to a person."""
    ctx.change_interruption(move, consent=None)
    enter(ctx, move, RecoveryStage.ASKING, why + held_note(move))
    text = f"I do not restart {move.work.job_title} by myself. {why}{held_note(move)}"
    ctx.ledger.tell(move, Event.NOT_RESTARTED, text)
    ctx.ledger.write_to_owner(move, Event.INTERRUPTED, text)


def hand_over(ctx: PassContext, move: Move) -> None:
    """The job is in the queue. By having spares, the site lets the bot help it start."""
    if not interruption_of(move).consent and interruption_of(move).blamed and len(ctx.spare_slots):
        ctx.change_interruption(move, consent=Consent(by=POOL.id, at=ctx.now))
    ctx.store.moves.change(move, left_at=move.left_at or ctx.now)
    enter(ctx, move, RecoveryStage.FOLLOWING)
    ctx.look_at(move.node, ctx.now)


def may_act(ctx: PassContext, move: Move) -> bool:
    """True if a step may be sent now. Otherwise the card says what is in the way."""
    found = interruption_of(move)
    if found.is_automatic and ctx.in_storm and not found.restarted_at:
        ask_instead(ctx, move, "A storm has begun.")
    elif frozen := ctx.why_frozen(move):
        ctx.change_interruption(move, note=frozen)
    elif found.retry and found.retry.refused:
        restarts.give_up(ctx, move, f"{found.retry.message}{held_note(move)}", urgent=True)
    elif ctx.now < found.not_before <= ctx.now + evacuation.POSTPONEMENT:
        ctx.look_at(move.node, found.not_before)
    else:
        retrying = f"{found.retry.message} Trying again." if found.retry else ""
        # The other two stages keep a note of their own on what they wait for.
        if retrying or found.stage not in (RecoveryStage.ASKING, RecoveryStage.STOPPING):
            ctx.change_interruption(move, note=retrying)
        return ctx.is_due(move.node, found.retry)
    return False


def call_if_stuck(ctx: PassContext, move: Move) -> None:
    """Tell on-call and the owner, once in each stage, that an allowed restart is not coming."""
    found = move.recovery
    if not (found and found.consent) or found.has_called or ctx.why_frozen(move):
        return
    if (patience := _patience(ctx, found)) is None:
        return
    if ctx.now < (due := found.since + patience):
        ctx.look_at(move.node, due)
        return
    ctx.change_interruption(move, has_called=True)
    why = found.note or "It was told to stop, and is still on its nodes."
    text = f"{move.work.job_title} is not restarted yet, and needs a person. {why}"
    ctx.ledger.tell(move, Event.BLOCKED, text, urgent=True)
    ctx.ledger.write_to_owner(move, Event.BLOCKED, text)


def _patience(ctx: PassContext, found: Interruption) -> float | None:
    if found.stage is RecoveryStage.ASKING:
        # A critical fault's card has called on-call already. Any other wait is cut short, because
        # the scheduler forgets a failed job within minutes.
        drains = [ctx.drain_on(name) for name in found.blamed if not ctx.is_closed(name)]
        has_called = all(drain and drain.severity is Severity.CRITICAL for drain in drains)
        return None if has_called else restarts.SETTLING
    is_timed = found.stage in (RecoveryStage.STOPPING, RecoveryStage.RESTARTING) or found.retry
    return BLOCKED_AFTER if is_timed else None
