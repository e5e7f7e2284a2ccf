"""Get a promised spare ready for its job: power it on, and run the quick checks on it.

A health check keeps the reason of a node that is drained already, so a parked spare can go bad
without a sign.
"""

from abc import abstractmethod
from collections.abc import Sequence

from bot.checks import judging
from bot.config import Check
from bot.model import (
    PARKED,
    CheckJob,
    CheckOutput,
    Event,
    Node,
    NotStarted,
    Place,
    SpareSlot,
    SpareState,
    Verdict,
)
from bot.passes.context import BLOCKED_AFTER, PassContext
from bot.passes.steps import Step
from bot.ports import Refused, Scheduler, places_jobs
from bot.prose import duration, literal
from bot.spares import slots

# Slurm ignores a request to power a node on while it is still powering off, so it is repeated.
WAKE_AGAIN_AFTER = 5.0


def begin(ctx: PassContext, slot: SpareSlot) -> bool:
    """Start what the promised spare still needs. False if it needs nothing before it is opened."""
    node = ctx.nodes[slot.node]
    if ctx.ledger.site.dry_run:
        return False
    if node.wakes_in is not None:
        slots.enter(ctx, slot, SpareState.WAKING, not_before=0, awake_by=ctx.now + node.wakes_in)
        text = f"I am powering on spare {literal(slot.node)}, which takes up to"
        _tell(ctx, slot, Event.SPARE_WAKING, f"{text} {duration(node.wakes_in)}.")
    elif _checks_left(ctx, slot):
        slots.enter(ctx, slot, SpareState.CHECKING, not_before=0)
    return slot.state is not SpareState.PROMISED


def carry_on(ctx: PassContext, slot: SpareSlot) -> None:
    """Send the next step for a spare that is being prepared."""
    if ctx.ledger.site.dry_run or ctx.is_busy_with(slot.node) or slot.state is SpareState.PAIRING:
        return
    if ctx.now < slot.not_before <= ctx.now + ctx.policy.poll:
        ctx.look_at(slot.node, slot.not_before)
    elif ctx.is_due(slot.node, slot.trouble):
        if node := ctx.fresh(slot.node):
            _WORK_OF_STATE[slot.state](ctx, slot, node)
        elif slot.node in ctx.nodes:
            ctx.look_at(slot.node, ctx.now)


def _wake(ctx: PassContext, slot: SpareSlot, node: Node) -> None:
    if node.responding and not (node.is_asleep or node.dormant):
        _done(ctx, slot)
    elif ctx.now > slot.awake_by:
        why = f" ({slot.trouble.message.rstrip('.')})" if slot.trouble else ""
        slots.pass_over(ctx, slot, f"{slots.SLEPT_IN}{why}")
    else:
        ctx.send(Wake(slot, node))


def _check(ctx: PassContext, slot: SpareSlot, node: Node) -> None:
    is_wanted = slots.moves_that_want(ctx, slot.node) and not ctx.drain_on(slot.node)
    if not (is_wanted and (left := _checks_left(ctx, slot))):
        slots.enter(ctx, slot, SpareState.CLEARING)
        _clear(ctx, slot, node)
    elif slot.trouble and ctx.now - slot.trouble.since > slots.GIVE_UP_OPENING:
        _judge(ctx, slot, left[0], NotStarted(None, slot.trouble.message))
        ctx.look_at(slot.node, ctx.now)
    else:
        command = left[0].command.replace("{gpus}", str(_expected(ctx, node).gpus))
        name = f"spare-{slot.id}-{int(slot.since)}-{slot.checks_done}"
        ctx.send(RunCheck(slot, node, left[0], CheckJob(name, command, left[0].timeout, PARKED)))


def _clear(ctx: PassContext, slot: SpareSlot, node: Node) -> None:
    if slot.drain_id and slot.trouble and ctx.now - slot.trouble.since > BLOCKED_AFTER:
        slots.pass_over(ctx, slot, f"is still closed for its checks ({slot.trouble.message})")
        slots.enter(ctx, slot, SpareState.CLEARING)
    ctx.send(ClearChecks(slot, node))


_WORK_OF_STATE = {
    SpareState.WAKING: _wake,
    SpareState.CHECKING: _check,
    SpareState.CLEARING: _clear,
}


def _done(ctx: PassContext, slot: SpareSlot) -> None:
    """Hand the spare back to its move, which asks for the next thing that it needs."""
    slots.enter(ctx, slot, SpareState.PROMISED, not_before=0)
    ctx.look_at(slot.node, ctx.now)
    for move in slots.moves_that_want(ctx, slot.node):
        ctx.look_at(move.node, ctx.now)


def _checks_left(ctx: PassContext, slot: SpareSlot) -> list[Check]:
    return [check for check in ctx.settings.checks if check.quick][slot.checks_done :]


def _expected(ctx: PassContext, node: Node) -> judging.Expected:
    return judging.expected_of(ctx.store, ctx.settings, Place(ctx.cluster, node.name), node)


def _judge(ctx: PassContext, slot: SpareSlot, check: Check, output: CheckOutput) -> None:
    expected = _expected(ctx, ctx.nodes[slot.node])
    (verdict, finding), _ = judging.judge_output(
        ctx.store, ctx.tools.read_output, check, output, expected, learns=False
    )
    name, finding = literal(slot.node), finding.rstrip(".")
    is_unjudged = verdict is Verdict.COULD_NOT_RUN and expected.covers(check)
    standby_for = slots.standing_by_for(ctx, slot)
    # A check that began and never ended has met what a sick node does: a GPU or a mount that hangs.
    if verdict is Verdict.FAIL or (output.exit_code is None and not isinstance(output, NotStarted)):
        failure = {slot.node: f"check {check.name} failed: {finding}"}
        if standby_for:
            ctx.change_interruption(standby_for, failed_standby=failure)
        else:
            ctx.failed_spares |= failure
        slots.pass_over(ctx, slot, f"failed the check {check.name}: {finding}")
    elif standby_for and (output.exit_code is None or is_unjudged):
        slots.withdraw(ctx, slot)
    elif output.exit_code is None and _is_worth_trying_another(ctx, slot):
        slots.pass_over(ctx, slot, f"could not run the check {check.name} ({finding})")
    elif is_unjudged:
        text = f"Spare {name} is used without the check {check.name}, which could not run"
        _tell(ctx, slot, Event.QUICK_CHECKS, f"{text}: {finding}.")
    # Where one check could not start, the rest would only add to the wait.
    done = len(_checks_left(ctx, slot)) if output.exit_code is None else 1
    ctx.store.spare_slots.change(slot, checks_done=slot.checks_done + done, trouble=None)


def _is_worth_trying_another(ctx: PassContext, slot: SpareSlot) -> bool:
    """If a second spare cannot be checked either, the cause is more likely the site's."""
    is_first = not any(move.passed_over for move in slots.moves_that_want(ctx, slot.node))
    return is_first and slots.has_alternative(ctx, slot)


def _tell(ctx: PassContext, slot: SpareSlot, event: Event, text: str) -> None:
    for move in slots.moves_that_want(ctx, slot.node):
        ctx.ledger.tell(move, event, text)


class _SlotStep(Step):
    def __init__(self, slot: SpareSlot, node: Node) -> None:
        super().__init__([node])
        self._slot_id, self._state = slot.id, slot.state

    def conclude(self, ctx: PassContext) -> None:
        slot = ctx.spare_slots.get(self._slot_id)
        if slot and slot.state is self._state and slot.node in ctx.nodes:
            retry = self.trouble(ctx, slot.node, slot.trouble)
            ctx.store.spare_slots.change(slot, trouble=retry)
            if not retry:
                self.succeeded(ctx, slot)

    @abstractmethod
    def succeeded(self, ctx: PassContext, slot: SpareSlot) -> None: ...


class Wake(_SlotStep):
    async def perform(self, scheduler: Scheduler, nodes: Sequence[Node]) -> None:
        if places_jobs(scheduler):
            await scheduler.wake(nodes[0])

    def succeeded(self, ctx: PassContext, slot: SpareSlot) -> None:
        soon = min(ctx.next_look(slot.since, ctx.now), ctx.now + WAKE_AGAIN_AFTER)
        ctx.store.spare_slots.change(slot, not_before=soon)


class RunCheck(_SlotStep):
    def __init__(self, slot: SpareSlot, node: Node, check: Check, job: CheckJob) -> None:
        super().__init__(slot, node)
        self._check, self._job = check, job
        self._output: CheckOutput | None = None

    async def perform(self, scheduler: Scheduler, nodes: Sequence[Node]) -> None:
        try:
            self._output = await scheduler.run_check(nodes[0], self._job)
        except Refused as refusal:
            self._output = NotStarted(None, str(refusal))

    def succeeded(self, ctx: PassContext, slot: SpareSlot) -> None:
        if self._output:
            _judge(ctx, slot, self._check, self._output)
        else:
            ctx.store.spare_slots.change(slot, not_before=ctx.next_look(slot.since, ctx.now))


class ClearChecks(_SlotStep):
    async def perform(self, scheduler: Scheduler, nodes: Sequence[Node]) -> None:
        await scheduler.clear_checks(nodes[0], PARKED)

    def succeeded(self, ctx: PassContext, slot: SpareSlot) -> None:
        _done(ctx, slot)
