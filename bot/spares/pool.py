"""Keep the pool of hot spares full, and give each spare to at most one drain."""

from collections.abc import Collection, Sequence

from bot import hostlist
from bot.checks import commands as check_commands
from bot.checks import judging
from bot.lifecycle import State
from bot.model import (
    PARKED,
    POOL,
    Drain,
    Event,
    Move,
    Node,
    Origin,
    Place,
    SpareSlot,
    SpareState,
    Workload,
)
from bot.passes.context import PassContext
from bot.passes.steps import NOT_SHOWN, Step, batches
from bot.ports import Scheduler
from bot.prose import literal
from bot.spares import matching, preparing, slots, swapping
from bot.spares.slots import GIVE_UP_OPENING
from bot.units import DAY, HOUR, MINUTE

# A promoted spare is idle until its job arrives, and must not be parked again under it.
AFTER_PROMOTION = HOUR
# Whoever opened a spare by hand wanted it in service.
AFTER_MANUAL_RESUME = DAY
JUST_STOPPED = 5 * MINUTE


def arrange(ctx: PassContext, *, whole: bool) -> None:
    """Bring the spare slots in line with the configuration and the snapshot. Sends no step."""
    if whole:
        _match_configuration(ctx)
    drains = {drain.node: drain for drain in ctx.drains} if ctx.spare_slots else {}

    def follow(ctx: PassContext, slot: SpareSlot) -> None:
        name = slot.node or slot.home
        if node := ctx.fresh(name):
            _follow(ctx, slot, node, drains.get(name))
        elif whole and name not in ctx.nodes:
            _vacate(ctx, slot, 0)

    ctx.each(ctx.spare_slots, follow)


def act(ctx: PassContext) -> None:
    """Send the steps that park, prepare and promote spares."""
    swapping.tend(ctx)
    if ctx.pause:
        return
    # Carrying on with one slot can change the state of another.
    ctx.each((slot for slot in ctx.spare_slots if slot.state.is_preparing), preparing.carry_on)
    due = [
        slot
        for slot in ctx.spare_slots
        if slot.state in (SpareState.PARKING, SpareState.OPENING)
        and not ctx.is_busy_with(slot.node)
        if ctx.is_due(slot.node, slot.trouble)
    ]
    for slot in due:
        if not ctx.fresh(slot.node):
            ctx.look_at(slot.node, ctx.now)
    for state, step in ((SpareState.PARKING, Park), (SpareState.OPENING, Promote)):
        for batch in batches([s for s in due if s.state is state and ctx.fresh(s.node)]):
            ctx.send(step([ctx.snapshot.nodes[slot.node] for slot in batch]))


def check_new_spares(ctx: PassContext) -> None:
    """Check each newly parked spare once, as soon as the checks have a profile to compare with."""
    unchecked = [
        slot for slot in ctx.spare_slots if slot.state is SpareState.PARKED and not slot.checked
    ]
    if ctx.pause or not (unchecked and ctx.settings.checks):
        return
    due = []
    for node in matching.ready(unchecked, ctx.nodes, {drain.node for drain in ctx.drains}):
        place = Place(ctx.cluster, node.name)
        expected = judging.expected_of(ctx.store, ctx.settings, place, node)
        if all(map(expected.covers, ctx.settings.checks)):
            due.append(place)
            ctx.store.spare_slots.change(
                next(s for s in unchecked if s.node == node.name), checked=True
            )
    with ctx.ledger.acting_as(POOL):
        for drain in check_commands.check(ctx.ledger, ctx.fleet, due, Origin.SPARE).done:
            ctx.look_at(drain.node, ctx.now)


def promise(ctx: PassContext, drain: Drain, work: Workload) -> None:
    """Set aside the best matching spare for the drain's node, or record that there is none."""
    if drain.spare:
        return
    is_first_try = drain.spare is None
    spare = slots.best_for(ctx, work, drain.node)
    ctx.ledger.change(drain, spare=spare.name if spare else "")
    if spare:
        slots.give(ctx, spare.name, dry_run=drain.dry_run, drain_id=drain.id)
    elif is_first_try:
        why = "No matching spare is ready" if ctx.spare_slots else "There is no spare"
        ctx.ledger.record(drain, Event.NO_SPARE, f"{why}, so the work depends on free nodes.")


def lend(ctx: PassContext, move: Move, replaced: str = "") -> str:
    """Set aside a spare for the move's job, and return its name if there is one.

    `replaced` is the job's node whose place it takes. Without one, any that fits the job will do.
    """
    node = slots.best_for(ctx, move.work, replaced) if replaced else _any_for(ctx, move.work)
    if not node:
        return ""
    slots.give(ctx, node.name, dry_run=move.dry_run)
    return node.name


def _any_for(ctx: PassContext, work: Workload) -> Node | None:
    fit, spares = slots.fit_of(ctx, work), slots.untried(ctx, work, slots.available(ctx))
    usable = (node for node in spares if not fit.why_not(node))
    return min(usable, key=lambda n: (fit.has_relapsed(n.name), n.is_asleep), default=None)


def open_spare(ctx: PassContext, name: str) -> bool:
    """Have a promised spare prepared and opened. True once its job need not wait for it."""
    slot = slots.given(ctx, name)
    if slot is None or slot.state is SpareState.LENT:
        return True
    if slot.state is SpareState.PROMISED and not preparing.begin(ctx, slot):
        slots.enter(ctx, slot, SpareState.OPENING)
    is_stuck = slot.trouble and ctx.now - slot.trouble.since > GIVE_UP_OPENING
    return slot.state is SpareState.OPENING and bool(is_stuck)


def is_being_checked(ctx: PassContext, name: str) -> bool:
    """True if a promised spare is up, and its quick checks have begun."""
    slot = slots.given(ctx, name)
    return bool(slot and (slot.state is SpareState.CHECKING or slot.checks_done))


def release_spares(ctx: PassContext, move: Move, *, moved: bool) -> None:
    """Release the spares of a move that is over. If the job did not move, they are parked again."""
    slots.end_standby(ctx, move)
    if moved:
        swapping.note_use(ctx, move)
    still_wanted = {name for other in ctx.open_moves if not other.over for name in other.spares}
    for slot in ctx.spare_slots:
        if (
            slot.state is SpareState.LENT
            and slot.node in move.spares
            and slot.node not in still_wanted
        ):
            ctx.look_at(slot.node, ctx.now)
            if moved:
                _vacate(ctx, slot, AFTER_PROMOTION)
            else:
                slots.withdraw(ctx, slot)
                slots.enter(ctx, slot, SpareState.PARKING)


def is_parking(ctx: PassContext, nodes: Collection[str]) -> bool:
    """True if any of these spares began parking less than `GIVE_UP_OPENING` seconds ago."""
    parking = (
        slot for slot in ctx.spare_slots if slot.state is SpareState.PARKING and slot.node in nodes
    )
    return any(ctx.now - slot.since < GIVE_UP_OPENING for slot in parking)


def takes_returning_node(ctx: PassContext, drain: Drain) -> bool:
    """Park a returning node as a spare if a slot wants it. True if the pool takes the node."""
    assert drain.ending
    node = ctx.nodes[drain.node]
    if any(slot.node == node.name and slot.state is SpareState.PARKING for slot in ctx.spare_slots):
        return True
    if node.marked_by != drain.mark.request or node.busy or swapping.is_owed(ctx, drain):
        return False
    passed = drain.ending.state is State.RETURNED and not drain.ending.forced
    is_free = passed and _is_free_for_any_slot(ctx, drain, node)
    for slot in sorted(
        ctx.spare_slots, key=lambda slot: (slot.node != node.name, slot.home != node.name)
    ):
        is_empty, is_home = slot.state is SpareState.EMPTY, slot.home == node.name
        fits = is_free and matching.can_replace(node, ctx.nodes.get(slot.home, node))
        if slot.node == node.name or (
            is_empty and (is_home or (fits and not _leaves_to_a_better_node(ctx, slot, node)))
        ):
            slots.enter(
                ctx, slot, SpareState.PARKING, node=node.name, checked=passed or slot.checked
            )
            return True
    return False


def _is_free_for_any_slot(ctx: PassContext, drain: Drain, node: Node) -> bool:
    """The patrol gives a node back to the users that it was borrowed from."""
    return not (drain.on_patrol or swapping.is_reserved(ctx, node.name) or _is_unwell(ctx, node))


def _leaves_to_a_better_node(ctx: PassContext, slot: SpareSlot, node: Node) -> bool:
    """True if the node has relapsed, and one that has not can fill the slot instead."""
    if not slots.has_relapsed(ctx, node.name):
        return False
    home = ctx.nodes.get(slot.home)
    is_idle = home and home.can_take_work and not (home.out or ctx.drain_on(home.name))
    others = [slot.home] * bool(is_idle and not swapping.stands_in(ctx, slot.home))
    for drain in ctx.drains:
        is_coming_back = drain.state is State.VALIDATING and not drain.on_patrol
        if is_coming_back and matching.can_replace(ctx.nodes.get(drain.node, Node("")), node):
            others.append(drain.node)
    return not all(slots.has_relapsed(ctx, name) for name in others)


def _is_unwell(ctx: PassContext, node: Node) -> bool:
    """True if the node reports ill health, or has a taint that no spare's own node has."""
    homes = filter(None, (ctx.nodes.get(slot.home) for slot in ctx.spare_slots))
    ailments = matching.ailments_of(node, ctx.nodes)
    return bool(ailments or set(node.taints).difference(*(home.taints for home in homes)))


def _match_configuration(ctx: PassContext) -> None:
    named = ctx.nodes.keys() & hostlist.expand(ctx.settings.spares)
    homes = named | {node.name for node in ctx.nodes.values() if node.spare}
    for slot in [
        slot for slot in ctx.spare_slots if slot.home not in homes and not slot.state.is_given
    ]:
        # If the slot's node is parked, it is then adopted, and waits for a person's Return.
        ctx.store.spare_slots.remove(slot)
    for home in sorted(homes - {slot.home for slot in ctx.spare_slots}):
        slot = SpareSlot(
            cluster=ctx.cluster, home=home, since=ctx.now, dry_run=ctx.ledger.site.dry_run
        )
        ctx.store.spare_slots.add(slot)


def _follow(ctx: PassContext, slot: SpareSlot, node: Node, drain: Drain | None) -> None:
    """Update the slot's state from its node. `drain` is that node's open drain, if it has one."""
    if slot.state is SpareState.EMPTY:
        _follow_empty(ctx, slot, node, drain)
    elif slot.state is SpareState.PARKING:
        _follow_parking(ctx, slot, node, drain)
    elif slot.state is SpareState.OPENING and not node.out:
        _promoted(ctx, slot)
    elif slot.state is SpareState.LENT:
        _follow_lent(ctx, slot, node, drain)
    elif slot.state.is_under_checks:
        # A node that is being checked may show as open, so its state says nothing.
        return
    elif slot.state.is_given:
        _follow_promise(ctx, slot, node, drain)
    elif node.marked_by != PARKED.request:
        _follow_unparked(ctx, slot, node, drain)
    else:
        slots.reconsider(ctx, node)


def _follow_empty(ctx: PassContext, slot: SpareSlot, node: Node, drain: Drain | None) -> None:
    if ctx.retirements.of(node.name) or any(each.node == node.name for each in ctx.spare_slots):
        return
    idle = node.can_take_work and not (node.out or drain or swapping.stands_in(ctx, node.name))
    if node.marked_by == PARKED.request:
        slots.enter(ctx, slot, SpareState.PARKED, node=node.name)
    elif idle and ctx.now >= slot.not_before and not _is_wanted_back(ctx, node.name):
        slots.enter(ctx, slot, SpareState.PARKING, node=node.name)


def _is_wanted_back(ctx: PassContext, name: str) -> bool:
    """True if the node is idle only because its job has just stopped, and may start on it again."""
    for move in ctx.open_moves:
        if not move.over and name in (*move.work.nodes, *(move.room.nodes if move.room else ())):
            return True
    return ctx.store.watched_runs.may_need(ctx.cluster, name, ctx.now - JUST_STOPPED)


def _follow_parking(ctx: PassContext, slot: SpareSlot, node: Node, drain: Drain | None) -> None:
    if node.marked_by == PARKED.request:
        slots.enter(ctx, slot, SpareState.PARKED)
        _log(ctx, Event.SPARE_PARKED, node.name)
    elif ctx.is_foreign(node) or (drain and not drain.ending):
        _vacate(ctx, slot, 0)


def _follow_unparked(ctx: PassContext, slot: SpareSlot, node: Node, drain: Drain | None) -> None:
    """Handle a parked spare that has lost our mark. It keeps its slot only while we check it."""
    if drain and drain.state.is_ours:
        if drain.faults:
            _vacate(ctx, slot, 0)
    elif node.out:
        _vacate(ctx, slot, 0)
    elif node.is_asleep:
        # Slurm can clear a node's drain as it powers the node down.
        slots.enter(ctx, slot, SpareState.PARKING)
    else:
        _log(ctx, Event.SPARE_LIFTED, node.name)
        _vacate(ctx, slot, AFTER_MANUAL_RESUME)


def _follow_promise(ctx: PassContext, slot: SpareSlot, node: Node, drain: Drain | None) -> None:
    """Take a spare that is not open yet back into the pool, if it is unfit or no longer wanted."""
    is_wanted = slot.state is SpareState.OPENING or slots.moves_that_want(ctx, node.name)
    # A node that is coming up is silent, and the job of its last check may still be cleaning up.
    is_fit = matching.is_fit(node) or slot.state is SpareState.WAKING or slot.checks_done
    if drain or node.marked_by != PARKED.request or not (is_fit and is_wanted):
        slots.withdraw(ctx, slot)
        slots.enter(ctx, slot, SpareState.PARKED)


def _follow_lent(ctx: PassContext, slot: SpareSlot, node: Node, drain: Drain | None) -> None:
    if drain or node.out:
        _vacate(ctx, slot, 0)
    elif not slots.moves_that_want(ctx, node.name):
        slots.withdraw(ctx, slot)
        slots.enter(ctx, slot, SpareState.PARKING)
    elif slots.has_stayed_silent(ctx, slot) and slots.has_alternative(ctx, slot):
        slots.pass_over(ctx, slot, "does not respond")
    elif node.is_asleep or not node.responding:
        ctx.store.spare_slots.change(slot, not_before=ctx.now)
        ctx.look_soon(node.name, slot.since)


def _promoted(ctx: PassContext, slot: SpareSlot) -> None:
    if slot.drain_id:
        drain = ctx.store.drains[slot.drain_id]
        text = f"Spare {literal(slot.node)} is open, and takes the place of {literal(drain.node)}."
        ctx.ledger.record(drain, Event.REPLACED, text, by=POOL.id)
        _log(ctx, Event.SPARE_PROMOTED, slot.node, f"replaces {drain.node}")
        ctx.look_at(drain.node, ctx.now)
    for move in ctx.open_moves:
        if slot.node in move.spares:
            ctx.look_at(move.node, ctx.now)
            if not slot.drain_id:
                text = f"Spare {literal(slot.node)} is open for {move.work.job_title}."
                ctx.ledger.tell(move, Event.REPLACED, text, by=POOL.id)
                _log(ctx, Event.SPARE_PROMOTED, slot.node, f"lent to {move.work.label}")
    slots.enter(ctx, slot, SpareState.LENT)


def _vacate(ctx: PassContext, slot: SpareSlot, delay: float) -> None:
    """Empty the slot, and keep it from parking its home node again for `delay` seconds."""
    if not delay:
        slots.withdraw(ctx, slot)
    if slot.state is not SpareState.EMPTY:
        empty = {"node": "", "drain_id": None, "checked": False, "not_before": ctx.now + delay}
        slots.enter(ctx, slot, SpareState.EMPTY, **empty)


def _log(ctx: PassContext, event: Event, node: str, reason: str = PARKED.reason) -> None:
    with ctx.ledger.acting_as(POOL):
        ctx.ledger.log_event(event, reason, Place(ctx.cluster, node))


class _SpareStep(Step):
    def conclude(self, ctx: PassContext) -> None:
        """Count the write as failed until a snapshot shows its effect, even if it was accepted."""
        for slot in ctx.spare_slots:
            if slot.node in self.touches:
                self.errors.setdefault(slot.node, NOT_SHOWN)
                ctx.store.spare_slots.change(
                    slot, trouble=self.trouble(ctx, slot.node, slot.trouble)
                )


class Park(_SpareStep):
    async def perform(self, scheduler: Scheduler, nodes: Sequence[Node]) -> None:
        await scheduler.isolate(nodes, PARKED)


class Promote(_SpareStep):
    async def perform(self, scheduler: Scheduler, nodes: Sequence[Node]) -> None:
        await scheduler.release(nodes)
