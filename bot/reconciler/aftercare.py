"""Follow work that has left its node, until it runs again or it is clear why it does not."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from bot.hostlist import fold
from bot.lifecycle import State
from bot.model import Fate, Move, Whereabouts
from bot.prose import clean, duration, literal, shorten, some
from bot.reconciler.passes import Pass
from bot.units import MINUTE

# Work that starts again within this time is not reported as waiting.
SETTLING = 10.0
FOLLOW_FOR = 30 * MINUTE

Traced = Sequence[tuple[Move, Whereabouts]]


def follow_moves(this: Pass, traces: Mapping[str, Whereabouts]) -> None:
    draining = [drain for drain in this.drains if drain.state is State.DRAINING]
    present = {work.job for drain in draining for work in drain.workloads}
    services: dict[tuple[int, ...], list[tuple[Move, Whereabouts]]] = defaultdict(list)
    for move in list(this.moves.values()):
        if move.left_at is None:
            if move.work.job not in present and not any(map(this.is_busy_with, move.stops)):
                _note_departure(this, move)
        elif (found := traces.get(move.work.key)) is None:
            _keep_following(this, move)
        elif move.work.replaceable:
            services[move.drain_ids].append((move, found))
        else:
            _follow_job(this, move, found)
    for traced in services.values():
        _follow_services(this, traced)


def _note_departure(this: Pass, move: Move) -> None:
    """A move whose drain was called off, with the work untouched, simply ends."""
    drains = [this.store.drains[drain_id] for drain_id in move.drain_ids]
    still_there = any(work.job == move.work.job for drain in drains for work in drain.workloads)
    if any(stop.accepted_at for stop in move.stops.values()) or (move.stops and not still_there):
        this.store.moves.change(move, left_at=this.now)
        this.look_at(move.node, this.now)
    else:
        _close(this, move)


def _follow_job(this: Pass, move: Move, found: Whereabouts) -> None:
    title, waited = move.work.title, this.now - (move.left_at or 0)
    if found.fate is Fate.RUNNING:
        where = literal(shorten(fold(found.nodes), 200))
        this.tell(
            move, "restarted", f"{title} runs again on {where}, {duration(waited)} after it left."
        )
        _close(this, move)
    elif found.fate is Fate.ENDED:
        this.tell(move, "not_restarted", f"{title} has ended, and was not restarted{_why(found)}.")
        _close(this, move)
    else:
        if waited >= SETTLING and this.store.moves.change(move, reported_waiting=True):
            this.tell(move, "restart_waiting", f"{title} has not started again yet{_why(found)}.")
        _keep_following(this, move)


def _follow_services(this: Pass, traced: Traced) -> None:
    """A node may hold a hundred, so they are given a moment and then reported together."""
    first = traced[0][0]
    siblings = [move for move in this.moves.values() if move.drain_ids == first.drain_ids]
    settled = {move.id for move, found in traced if found.fate is not Fate.WAITING}
    unsettled = any(move.work.replaceable and move.id not in settled for move in siblings)
    if unsettled and all(this.now - (move.left_at or 0) < SETTLING for move, _ in traced):
        _keep_following(this, first)
        return
    news: dict[tuple[str, str], list[str]] = defaultdict(list)
    for move, found in traced:
        if found.fate is Fate.RUNNING:
            news["restarted", "Replaced, and Ready elsewhere"].append(move.work.label)
        elif found.fate is Fate.ENDED:
            news["not_restarted", f"Not replaced{_why(found)}"].append(move.work.label)
        elif this.store.moves.change(move, reported_waiting=True):
            news["restart_waiting", f"Replacement not Ready yet{_why(found)}"].append(
                move.work.label
            )
        (_keep_following if found.fate is Fate.WAITING else _close)(this, move)
    for (event, text), labels in news.items():
        this.tell(first, event, f"{text}: {some(labels)}.")


def _keep_following(this: Pass, move: Move) -> None:
    assert move.left_at is not None
    if this.now - move.left_at < FOLLOW_FOR:
        this.look_soon(move.node, move.left_at)
        return
    if not move.work.replaceable:
        text = (
            f"{move.work.title} was not seen to run again in {duration(FOLLOW_FOR)}. I stop "
            "following it."
        )
        this.tell(move, "not_restarted", text)
    _close(this, move)


def _close(this: Pass, move: Move) -> None:
    this.store.moves.change(this.moves.pop(move.work.job), closed_at=this.now)


def _why(found: Whereabouts) -> str:
    return f" ({clean(found.why, 300).rstrip('.')})" if found.why else ""
