"""Follow work that has left its node, until it runs again or it is clear why it does not."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from bot.hostlist import fold
from bot.jobs import checkpoints, obstacles, reruns, reserving
from bot.jobs.commands import confirm
from bot.jobs.reserving import Unreserve
from bot.lifecycle import State
from bot.model import Cause, Event, Fate, Move, Node, RecoveryStage, RunState, Whereabouts, Workload
from bot.passes.context import PassContext
from bot.passes.steps import MoveStep
from bot.ports import Scheduler
from bot.prose import clean, duration, exact_duration, literal, shorten, some
from bot.spares import pool
from bot.units import MINUTE

# Work that starts again within this time is not reported as waiting.
SETTLING = 10.0
FOLLOW_FOR = 30 * MINUTE

TracedWork = Mapping[str, tuple[Workload, Whereabouts]]
"""Maps `Workload.key` to the workload, with its current marker, and what has become of it."""
TracedMoves = Sequence[tuple[Move, Whereabouts]]


def follow_moves(ctx: PassContext, traces: TracedWork) -> None:
    present = {work.job for drain in ctx.drains if drain.moves_work for work in drain.workloads}
    services: dict[tuple[int, ...], list[tuple[Move, Whereabouts]]] = defaultdict(list)

    def follow(ctx: PassContext, move: Move) -> None:
        _let_new_pods_in(ctx, move)
        if ctx.is_moving(move) or not is_followed(move):
            return
        if move.over or (move.left_at is not None and _was_given_up(move)):
            close(ctx, move, moved=not _was_given_up(move))
        elif move.left_at is None:
            if move.work.job not in present:
                _note_departure(ctx, move)
        elif (found := traces.get(move.work.key)) is None:
            _keep_following(ctx, move)
        elif move.work.replaceable:
            services[move.drain_ids].append((move, found[1]))
        else:
            checkpoints.watch(ctx, move, found[0])
            _follow_job(ctx, move, found[1])

    # The largest interrupted job has the first pick of spares.
    ctx.each(sorted(ctx.open_moves, key=lambda m: -m.recovery.gpus if m.recovery else 0), follow)
    firsts = [traced[0][0] for traced in services.values()]
    ctx.each(firsts, lambda ctx, move: _follow_services(ctx, services[move.drain_ids]))


def _let_new_pods_in(ctx: PassContext, move: Move) -> None:
    """Where a controller restarts work, the kept nodes are closed to its new pods until then.

    One may be made while an old one is still there. Not even a pause locks a job out.
    """
    is_shut = move.room and move.room.placed and not (ctx.restarter or move.over)
    is_unwatched = move.left_at is None or ctx.why_frozen(move)
    is_due = abs(ctx.now - (move.hastened_at or move.opened_at)) >= SETTLING / 2
    if is_shut and is_unwatched and is_due and not ctx.is_moving(move):
        ctx.send(Hasten(move, ()))


def is_followed(move: Move) -> bool:
    """False while the move is for `bot.recovery` to carry on."""
    if move.recovery:
        return move.recovery.stage is RecoveryStage.FOLLOWING
    return not move.only_keeps_nodes


def _was_given_up(move: Move) -> bool:
    given_up = move.interruption and move.interruption.stage is RecoveryStage.GIVEN_UP
    return bool(given_up and not move.stops)


def _note_departure(ctx: PassContext, move: Move) -> None:
    """Record that the job has left its draining nodes.

    If the job is still there and no stop was accepted, its drain was called off, and the move is
    closed instead.
    """
    drains = [ctx.store.drains[drain_id] for drain_id in move.drain_ids]
    still_there = any(work.job == move.work.job for drain in drains for work in drain.workloads)
    # A drain that someone else has taken over no longer reads its node's work.
    still_there |= not move.was_disturbed and any(drain.work is None for drain in drains)
    if not still_there or any(stop.accepted_at for stop in move.stops.values()):
        ctx.store.moves.change(move, left_at=ctx.now, hastened_at=None)
        ctx.look_at(move.node, ctx.now)
        return
    asked = " It has had its signal, though." * move.was_signalled
    if move.owner_told:
        text = f"The drain is called off, and I leave {move.work.job_title} alone.{asked}"
        ctx.ledger.write_to_owner(move, Event.CANCELLED, text)
    close(ctx, move, moved=False)


def _follow_job(ctx: PassContext, move: Move, found: Whereabouts) -> None:
    title = move.work.job_title
    if found.fate is not Fate.ENDED and move.was_signalled and _has_requeued_itself(move):
        confirm(ctx.ledger, move, "it has requeued itself", move.left_at or ctx.now)
        if move.rehearsal:
            text = f"Rehearsal: {title} has requeued itself, which confirms its checkpoint."
            ctx.ledger.write_to_owner(move, Event.REHEARSAL, text)
    if found.fate is Fate.RUNNING:
        _runs_again(ctx, move, found)
    elif found.fate is Fate.WAITING:
        _waits(ctx, move, found)
    elif reruns.is_due(ctx, move, found):
        reruns.send(ctx, move)
        _keep_following(ctx, move)
    else:
        _has_ended(ctx, move, found)


def _has_ended(ctx: PassContext, move: Move, found: Whereabouts) -> None:
    title = move.work.job_title
    if move.rerun:
        refusal = move.rerun.trouble.message if move.rerun.trouble else "It has ended again."
        text = f"{title} ended after its checkpoint signal, and does not run again. {refusal}"
        _end(ctx, move, Event.NOT_RESTARTED, text)
    elif _may_have_crashed(ctx, move):
        ctx.poll_by(ctx.next_look(move.left_at or ctx.now, ctx.now))
        _keep_following(ctx, move)
    elif move.recovery and move.recovery.restarted_at:
        _end(ctx, move, Event.NOT_RESTARTED, f"{title} was restarted, and has already ended again.")
    elif move.was_disturbed or move.recovery:
        unsaved = " No checkpoint was confirmed." if move.checkpoint and not move.saved else ""
        text = f"{title} has ended, and was not restarted{_why(found)}.{unsaved}"
        _end(ctx, move, Event.NOT_RESTARTED, text)
    else:
        close(ctx, move, moved=False)


def _has_requeued_itself(move: Move) -> bool:
    return not (move.saved or move.stops or move.recovery or move.rerun)


def _may_have_crashed(ctx: PassContext, move: Move) -> bool:
    """True while `bot.recovery` may yet take the run's end up as a crash."""
    if not (ctx.restarter and (run := ctx.run_of(move.work))) or move.recovery:
        return False
    asks_to_restart = run.work.saving.restarts and ctx.policy.max_restarts
    awaits_card = run.state is RunState.FAILED and asks_to_restart and not run.is_handled
    return bool(run.state.holds_nodes or awaits_card)


def _runs_again(ctx: PassContext, move: Move, found: Whereabouts) -> None:
    where = f"on {literal(shorten(fold(found.nodes), 200))}" if found.nodes else "elsewhere"
    text = f"{move.work.job_title} runs again {where}."
    if not (recovery := move.recovery):
        _end(ctx, move, Event.RESTARTED, text, _timings(ctx, move) if move.drain_ids else "")
        return
    ran_on = {"ran_again_at": ctx.now, "ran_on": found.nodes}
    ctx.change_interruption(move, stage=RecoveryStage.RECOVERED, note="", **ran_on)
    if recovery.cause is Cause.LEND:
        text = f"{move.work.job_title} has started {where}."
    else:
        text += f" It was down for {duration(ctx.now - recovery.at)}."
    _end(ctx, move, Event.RESTARTED, text)


def _waits(ctx: PassContext, move: Move, found: Whereabouts) -> None:
    recovery, waited = move.recovery, ctx.now - (move.left_at or 0)
    helps = bool(recovery and recovery.consent) and not ctx.why_frozen(move)
    if recovery and helps and recovery.stand_ins and waited >= SETTLING:
        # The idle nodes have not got the job started, so it needs a spare after all.
        ctx.change_interruption(move, stand_ins=())
    if helps or obstacles.still_needs_spares(ctx, move, found):
        reserving.reserve_nodes(ctx, move)
    # A job that left by itself may be locked out by the very nodes that are kept for it.
    if helps or move.was_disturbed or (move.room and not ctx.restarter):
        _help_to_start(ctx, move, found)
    if waited >= SETTLING and ctx.store.moves.change(move, reported_waiting=True):
        again = "" if recovery and recovery.cause is Cause.LEND else " again"
        text = f"{move.work.job_title} has not started{again} yet{_why(found)}."
        ctx.ledger.tell(move, Event.RESTART_WAITING, text)
    _keep_following(ctx, move)


def _help_to_start(ctx: PassContext, move: Move, found: Whereabouts) -> None:
    if ctx.is_moving(move) or ctx.why_frozen(move):
        return
    if move.rerun and not move.rerun.is_done and reruns.is_due(ctx, move, found):
        reruns.send(ctx, move)
    elif found.delayed:
        _hasten(ctx, move)
    else:
        obstacles.remove(ctx, move, found)


def _hasten(ctx: PassContext, move: Move) -> None:
    drains = [ctx.store.drains[drain_id] for drain_id in move.drain_ids]
    without = {
        drain.node for drain in drains if drain.state.is_ours or drain.state is State.ADOPTED
    }
    without |= move.recovery.blamed.keys() if move.recovery else set()
    if abs(ctx.now - (move.hastened_at or 0)) >= SETTLING:
        ctx.send(Hasten(move, sorted(without)))


def _timings(ctx: PassContext, move: Move) -> str:
    """Return a sentence on how long it took from the fault to the restart, in parts that add up."""
    drain = ctx.store.drains[move.drain_ids[0]]
    began = min([drain.opened_at, *(fault.since for fault in drain.faults if fault.since)])
    asked_at = move.checkpoint.since if move.checkpoint else None
    stopped_at = min((stop.tried_at for stop in move.stops.values()), default=None)
    ends = {
        "to notice the fault": drain.opened_at,
        "for the approval": drain.approval.at if drain.approval else None,
        "until the job's turn came": asked_at or stopped_at,
        "to checkpoint": move.saved.at if move.saved else None,
        "to stop": move.left_at,
        "to start again": ctx.now,
    }
    parts, reached = {}, 0
    for name, end in ends.items():
        if end and (so_far := round(min(end, ctx.now) - began)) > reached:
            parts[name], reached = so_far - reached, so_far
    times = ", ".join(f"{exact_duration(took)} {name}" for name, took in parts.items())
    return f" It took {exact_duration(reached)}{f': {times}' * (len(parts) > 1)}." if parts else ""


def _end(
    ctx: PassContext, move: Move, event: Event, text: str, detail: str = "", *, urgent: bool = False
) -> None:
    if move.recovery:
        ctx.change_interruption(move, stage=RecoveryStage.GIVEN_UP, note=text)
    ctx.ledger.tell(move, event, text + detail, urgent=urgent)
    ctx.ledger.write_to_owner(move, event, text)
    close(ctx, move)


def end_recovery(ctx: PassContext, move: Move, stage: RecoveryStage, note: str) -> None:
    """The move goes on only if a drain or `keep_nodes` still needs it."""
    ctx.change_interruption(move, stage=stage, note=note)
    if move.left_at is not None or not (move.drain_ids or (move.room and not move.spares)):
        close(ctx, move, moved=False)
    elif not move.drain_ids:
        # The job may run on for weeks, and its next fault is a new reason to try any spare.
        ctx.store.moves.change(move, passed_over={})


def give_up(ctx: PassContext, move: Move, why: str, *, urgent: bool = False) -> None:
    text = f"{move.work.job_title} is not restarted. {why}"
    ctx.ledger.tell(move, Event.NOT_RESTARTED, text, urgent=urgent)
    ctx.ledger.write_to_owner(move, Event.NOT_RESTARTED, text)
    end_recovery(ctx, move, RecoveryStage.GIVEN_UP, why)


def _follow_services(ctx: PassContext, traced: TracedMoves) -> None:
    """Follow the evicted service replicas of one drain, and report on them together.

    A node may hold a hundred replicas, so the report waits up to `SETTLING` seconds for their
    replacements.
    """
    first = traced[0][0]
    siblings = [m for m in ctx.open_moves if m.drain_ids == first.drain_ids and not m.over]
    settled = {move.id for move, found in traced if found.fate is not Fate.WAITING}
    unsettled = any(move.work.replaceable and move.id not in settled for move in siblings)
    if unsettled and all(ctx.now - (move.left_at or 0) < SETTLING for move, _ in traced):
        _keep_following(ctx, first)
        return
    news: dict[tuple[Event, str], list[str]] = defaultdict(list)
    for move, found in traced:
        if found.fate is Fate.RUNNING:
            news[Event.RESTARTED, "These have a replacement that is Ready elsewhere"].append(
                move.work.label
            )
        elif found.fate is Fate.ENDED:
            news[Event.NOT_RESTARTED, f"These were not replaced{_why(found)}"].append(
                move.work.label
            )
        elif ctx.store.moves.change(move, reported_waiting=True):
            news[Event.RESTART_WAITING, f"These have no Ready replacement yet{_why(found)}"].append(
                move.work.label
            )
        (_keep_following if found.fate is Fate.WAITING else close)(ctx, move)
    for (event, text), labels in news.items():
        ctx.ledger.tell(first, event, f"{text}: {some(labels)}.")


def _keep_following(ctx: PassContext, move: Move) -> None:
    assert move.left_at is not None
    if move.recovery and ctx.why_frozen(move) and ctx.now - move.left_at > FOLLOW_FOR / 2:
        # The bot could not help the job meanwhile, so that time does not count.
        ctx.store.moves.change(move, left_at=ctx.now - FOLLOW_FOR / 2)
    if ctx.now - move.left_at < FOLLOW_FOR:
        ctx.look_soon(move.node, move.left_at)
        return
    if move.work.replaceable:
        close(ctx, move)
    else:
        text = f"{move.work.job_title} was not seen to run again in {duration(FOLLOW_FOR)}."
        urgent = move.was_disturbed or bool(move.recovery and move.recovery.consent)
        detail = " I stop following it." + " Someone should look at why." * urgent
        _end(ctx, move, Event.NOT_RESTARTED, text, detail, urgent=urgent)


def close(ctx: PassContext, move: Move, *, moved: bool = True) -> None:
    """Release the move's spares, and close the move once its reservation has been freed."""
    if ctx.store.moves.change(move, over=True):
        pool.release_spares(ctx, move, moved=moved)
    if not move.room:
        ctx.store.moves.change(move, closed_at=ctx.now)
        if ctx.settings.keep_nodes:
            # The job's next run can be given its own reservation now.
            ctx.poll_by(ctx.now)
    elif pool.is_parking(ctx, move.spares) or ctx.is_moving(move):
        # Until the spare is parked, only the reservation keeps queued jobs off it. A renewal that
        # is under way would put it back.
        ctx.look_soon(move.node, ctx.now)
    elif not ctx.why_frozen(move) and ctx.is_due(move.node, move.room.trouble):
        ctx.send(Unreserve(move))


def _why(found: Whereabouts) -> str:
    return f" ({clean(found.why, 300).rstrip('.')})" if found.why else ""


class Hasten(MoveStep):
    def __init__(self, move: Move, without: Sequence[str]) -> None:
        super().__init__(move)
        self._without = without

    async def perform(self, scheduler: Scheduler, nodes: Sequence[Node]) -> None:
        await scheduler.hasten(self.move.work, self._without)

    def note(self, ctx: PassContext, move: Move) -> None:
        """Record the call after it was made. It is safe to repeat, so no intent is stored first."""
        ctx.store.moves.change(move, hastened_at=ctx.now)
