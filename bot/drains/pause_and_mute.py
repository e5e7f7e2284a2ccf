"""Commands that belong to no single drain: pause, resume, mute and unmute."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from bot.drains.approving import set_signals_aside
from bot.drains.rules import require, require_reason
from bot.fleet import suggest
from bot.ledger import Ledger
from bot.lifecycle import State
from bot.model import (
    BY_A_PERSON,
    FAILED_CHECK,
    NODE_DOWN,
    Declined,
    Drain,
    Event,
    Mute,
    Pause,
    Place,
    Role,
)
from bot.model.signals import HARDWARE_KINDS, NODE_CONDITION, TRANSIENT_KINDS
from bot.prose import clean, literal, utc, when, who

EVERYWHERE = Place("", "")


def pause(ledger: Ledger, reason: str) -> None:
    require(ledger.actor, Role.APPROVER)
    reason = require_reason(reason)
    if current := ledger.store.pauses.current():
        raise Declined(f"Already paused by {who(current.actor)} since {when(current.since)}.")
    ledger.store.pauses.add(Pause(actor=ledger.actor.id, reason=reason, since=ledger.now))
    ledger.log_event(Event.PAUSED, reason)
    text = f"{who(ledger.actor.id)} has paused me, so I change no cluster until I am resumed"
    _tell_everyone(ledger, Event.PAUSED, f"{text}: {reason}")


def resume(ledger: Ledger) -> None:
    require(ledger.actor, Role.APPROVER)
    if not (current := ledger.store.pauses.current()):
        raise Declined("The bot is not paused.")
    if current.actor != ledger.actor.id and not ledger.actor.is_site_wide:
        raise Declined(
            f"Only {who(current.actor)}, or an approver of the whole site, can resume me."
        )
    ledger.store.pauses.remove(current)
    ledger.log_event(Event.RESUMED, current.reason)
    _tell_everyone(ledger, Event.RESUMED, f"{who(ledger.actor.id)} has resumed me.")
    ledger.touched.update(drain.place for drain in ledger.store.drains.open())


def _tell_everyone(ledger: Ledger, event: Event, text: str) -> None:
    """A pause holds in every cluster, so each channel is told."""
    channels = {each.channel: name for name, each in ledger.site.clusters.items() if each.channel}
    for cluster in ("", *channels.values()):
        ledger.announce(event, text, cluster=cluster)


def mute(ledger: Ledger, name: str, places: Sequence[Place], seconds: float) -> list[Drain]:
    """Mute an alert, and withdraw the unanswered cards that only it had opened. Return those."""
    name, until, mutes = clean(name), ledger.now + seconds, defaultdict(list)
    for cluster, node in _within_reach(ledger, places):
        added = Mute(name=name, cluster=cluster, node=node, until=until, actor=ledger.actor.id)
        mutes[node].append(ledger.store.mutes.add(added))
        ledger.log_event(Event.MUTED, f"{name} until {utc(until)}", Place(cluster, node))
    needless = [drain for drain in ledger.store.drains.open() if _is_only_for(ledger, drain, mutes)]
    text = f"{who(ledger.actor.id)} has muted {literal(name)} until {when(until)}."
    for drain in needless:
        set_signals_aside(ledger, drain)
        ledger.transition(drain, State.WITHDRAWN, f"{text} The node stays in service.")
    return needless


def _within_reach(ledger: Ledger, places: Sequence[Place]) -> Sequence[Place]:
    """For someone who approves in some clusters only, every node means every node of those."""
    if EVERYWHERE in places and (clusters := ledger.actor.clusters):
        places = [Place(cluster, "") for cluster in sorted(clusters)]
    for place in places:
        require(ledger.actor, Role.APPROVER, place.cluster)
    return places


def _is_only_for(ledger: Ledger, drain: Drain, mutes: Mapping[str, list[Mute]]) -> bool:
    """True if the mutes cover all of the drain's signals. `mutes` is keyed by node."""
    if drain.state not in (State.PROPOSED, State.QUEUED) or drain.is_answered or not drain.faults:
        return False
    store = ledger.store
    by_a_person = store.requests[drain.request_id].origin in BY_A_PERSON
    if by_a_person or any(fault.proposed_by for fault in drain.faults):
        return False
    signals = store.signals.of_drain(drain)
    return bool(signals) and all(
        any(mute.covers(each) for node in ("", each.node) for mute in mutes.get(node, ()))
        for each in signals
    )


def known_names(ledger: Ledger) -> set[str]:
    """The names and kinds that a mute is known to match: the bot's own, and those seen lately."""
    settings = ledger.site.signals
    own = {*HARDWARE_KINDS, *TRANSIENT_KINDS, NODE_DOWN, FAILED_CHECK, NODE_CONDITION}
    named = {*settings.alerts, *settings.table.patterns, *ledger.store.signals.recent_names()}
    return own | named | {"weak signals"}


def unmute(ledger: Ledger, name: str | None, places: Sequence[Place]) -> int:
    """Lift the mutes of one alert, or of all, on these nodes. Return how many were lifted."""
    named = set(_within_reach(ledger, places))
    active = ledger.store.mutes.active(ledger.now)
    found = [
        mute
        for mute in active
        if (name is None or mute.name.casefold() == name.casefold())
        and {EVERYWHERE, Place(mute.cluster, ""), Place(mute.cluster, mute.node)} & named
    ]
    if not found and any(name and each.is_one_of([name]) and not each.node for each in active):
        raise Declined(
            f"{literal(name or '')} is muted for more nodes than that, so nothing was done. "
            "Someone who approves in all of its clusters can lift it, by naming no nodes."
        )
    if not found:
        what = literal(name) if name else "anything"
        hint = suggest(name or "", {mute.name for mute in active} - {name or ""})
        raise Declined(f"There is no such mute of {what}; status lists them.{hint}")
    for mute in found:
        ledger.store.mutes.remove(mute)
        ledger.log_event(Event.UNMUTED, mute.name, Place(mute.cluster, mute.node))
    return len(found)
