"""Check one spare while a large job's bad node is still being found, so that the job need not wait.

The standby stays closed to work, and any job that does need a spare may take it.
"""

from bot.model import Cause, Interruption, Move, Node, RecoveryStage, SpareState
from bot.passes.context import PassContext
from bot.spares import preparing, slots
from bot.units import MINUTE

# A smaller job is less likely to have been stopped by a node, and loses little by the wait.
LEAST_NODES = 4
# A check that is older than this says too little about the spare.
KEPT_FOR = 10 * MINUTE


def tend(ctx: PassContext, move: Move) -> None:
    """Choose the move's standby and have it checked, or put it back if it will not be needed."""
    _report_failure(ctx, move)
    found = move.recovery
    if not found or not _may_need_a_spare(ctx, move, found):
        slots.end_standby(ctx, move)
        return
    if found.standby is None and _is_undecided(found) and _is_worth_it(ctx, move):
        _choose(ctx, move, min(found.blamed, default=move.work.nodes[0]))
    slot = slots.given(ctx, move.standby)
    if slot and slot.state is SpareState.PROMISED:
        preparing.begin(ctx, slot)


def _report_failure(ctx: PassContext, move: Move) -> None:
    """A standby that has failed a check is blamed only once the job's nodes have been checked."""
    found = move.interruption
    if found and found.failed_standby and found.stage is not RecoveryStage.CHECKING:
        if found.checks_done and not found.failed_everywhere:
            ctx.failed_spares |= found.failed_standby
        ctx.change_interruption(move, failed_standby={})


def _may_need_a_spare(ctx: PassContext, move: Move, found: Interruption) -> bool:
    if move.spares or ctx.why_frozen(move) or ctx.now - found.since > KEPT_FOR:
        return False
    return _is_undecided(found) or bool(found.consent and found.blamed)


def _is_undecided(found: Interruption) -> bool:
    """True while the job's nodes are checked, or while a silent one may yet answer."""
    is_silent = found.stage is RecoveryStage.WATCHING and found.cause is Cause.NODE_SILENT
    return is_silent or found.stage is RecoveryStage.CHECKING


def _is_worth_it(ctx: PassContext, move: Move) -> bool:
    has_checks = any(check.quick for check in ctx.settings.checks)
    is_real = ctx.restarter and not (move.dry_run or ctx.in_storm)
    return bool(is_real and has_checks and len(move.work.nodes) >= LEAST_NODES)


def _choose(ctx: PassContext, move: Move, suspect: str) -> None:
    """Take a standby from the spares that are powered on, unless only one of them fits.

    This job may turn out to need no spare, so the last one is left for a job that does.
    """
    fit, like = slots.fit_of(ctx, move.work), ctx.nodes.get(suspect, Node(""))
    awake = (n for n in slots.ready(ctx) if not (n.is_asleep or n.name in move.work.nodes))
    fitting = [node for node in awake if not fit.why_not(node, like)]
    spare = fit.best(fitting, like) if len(fitting) > 1 else None
    if spare:
        slots.give(ctx, spare.name, dry_run=False)
    ctx.change_interruption(move, standby=spare.name if spare else "")
