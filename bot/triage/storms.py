"""When many nodes alert together the signal is the suspect: its faults are held, for a person."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from bot.desk import deciding
from bot.desk.rules import require
from bot.fleet import Fleet
from bot.ledger import Ledger
from bot.lifecycle import State
from bot.model import (
    HARDWARE_KINDS,
    Declined,
    Drain,
    Fault,
    Origin,
    Outcome,
    Place,
    Role,
    Severity,
    Signal,
    Storm,
)
from bot.prose import count, duration, when, who
from bot.store import Store
from bot.triage import evidence, faults, rating
from bot.units import HOUR
from bot.worker import NEVER

# A name on this many nodes is part of the storm. On fewer, a critical one gets its own card.
PART_OF_IT = 3
SAMPLE, MOST_TAKEN = 50, 20


class Watch:
    """Looks at one batch of faults on nodes with no drain, and starts or widens a storm."""

    def __init__(self, ledger: Ledger, cluster: str, found: Sequence[tuple[Signal, Fault]]) -> None:
        store, policy = ledger.store, ledger.site.policy(cluster).storm
        latest = store.storms.latest(cluster)
        self._storm = latest if latest and latest.ended_at is None else None
        since = max(ledger.now - policy.within, (latest and latest.ended_at) or 0)
        alerting = {(signal.node, fault.name) for signal, fault in found}
        alerting.update(store.signals.alerting(cluster, since))
        names = Counter(alert for _, alert in alerting)
        common = {name for name, nodes in names.items() if nodes >= PART_OF_IT}
        if self._storm:
            store.storms.change(self._storm, names=tuple(sorted({*self._storm.names, *common})))
            ledger.redraw(self._storm.request_id)
        elif len({name for name, _ in alerting}) > policy.nodes:
            self._storm = _begin(ledger, cluster, common or names.keys())
            ledger.touched.update(signal.place for signal, _ in found[:SAMPLE])

    def holds(self, fault: Fault) -> bool:
        storm = self._storm
        return bool(
            storm and (fault.name in storm.names or fault.severity is not Severity.CRITICAL)
        )


def _begin(ledger: Ledger, cluster: str, names: Collection[str]) -> Storm:
    request = ledger.open_request(cluster, Origin.STORM)
    storm = Storm(
        cluster=cluster,
        request_id=request.id,
        began_at=ledger.now,
        names=tuple(sorted(names)),
        reminded_at=ledger.now,
        called_at=ledger.now,
    )
    ledger.log_event("storm", ", ".join(storm.names[:5]), Place(cluster, ""))
    moves = ledger.store.moves.open(cluster)
    disturbed = {each for move in moves if move.was_disturbed for each in move.drain_ids}
    for drain in ledger.store.drains.open(cluster):
        if drain.approval and not drain.decision and drain.id not in disturbed:
            _void_approval(ledger, drain)
    return ledger.store.storms.add(storm)


def _void_approval(ledger: Ledger, drain: Drain) -> None:
    text = "A storm has begun, so automation's approval is void. It waits for a person."
    if drain.state is State.QUEUED:
        ledger.change(drain, approval=None)
        ledger.transition(drain, State.PROPOSED, text)
    elif drain.state is State.DRAINING:
        ledger.change(drain, plan=None, deadline_at=None)
        ledger.transition(drain, State.CORDONED, text)


def take_worst(ledger: Ledger, fleet: Fleet, storm: Storm, nodes: Sequence[str]) -> None:
    """Cordon only: the storm's card showed no work, so draining is approved on their own card."""
    _answer(ledger, storm)
    held = (ledger.store.signals.held_at(Place(storm.cluster, node)) for node in nodes)
    drains = _propose(ledger, fleet, storm, [signal for each in held for signal in each])
    if not drains:
        raise Declined("Those nodes have been taken already, or their alerts have cleared.")
    deciding.cordon(ledger, drains)
    text = f"{who(ledger.actor.id)} cordons the worst {len(drains)}. They have a card of their own."
    ledger.say_in(storm.request_id, "cordon_approved", text)


def dismiss(ledger: Ledger, fleet: Fleet, storm: Storm) -> None:
    _answer(ledger, storm)
    drains = _propose(ledger, fleet, storm, ledger.store.signals.held(storm.cluster))
    ledger.store.storms.change(storm, ended_at=ledger.now, ended_by=ledger.actor.id)
    live = f"Faults are still live on {count(len(drains), 'node')}, now on one new card."
    text = f"Ended by {who(ledger.actor.id)}. {live if drains else 'No fault is still live.'}"
    ledger.log_event("storm_ended", ", ".join(storm.names[:5]), Place(storm.cluster, ""))
    ledger.say_in(storm.request_id, "storm_ended", text)


def _answer(ledger: Ledger, storm: Storm) -> None:
    require(ledger.actor, Role.APPROVER)
    if storm.ended_at is not None:
        raise Declined(f"{who(storm.ended_by)} ended that storm {when(storm.ended_at)}.")
    ledger.store.storms.change(storm, called_at=None)
    ledger.redraw(storm.request_id)


def _propose(ledger: Ledger, fleet: Fleet, storm: Storm, held: Sequence[Signal]) -> list[Drain]:
    if storm.cluster in fleet.unread:
        raise Declined("The cluster has not been read yet. Try again in a moment.")
    store, request, opened = ledger.store, None, []
    mutes, drains = (
        store.mutes.active(ledger.now),
        {d.node: d for d in store.drains.open(storm.cluster)},
    )
    for signal in sorted(held, key=lambda signal: -signal.severity.rank):
        node = fleet.nodes.get(storm.cluster, {}).get(signal.node)
        # Resolved is not repaired, where the bot knows the fault to be the hardware's.
        live = signal.resolved_at is None or signal.kind in HARDWARE_KINDS
        fault = (
            _fault(ledger, signal) if live and not any(m.covers(signal) for m in mutes) else None
        )
        if not (node and fault):
            store.signals.change(signal, outcome=Outcome.SET_ASIDE)
            continue
        if drain := drains.get(node.name):
            faults.merge(ledger, drain, fault)
        else:
            request = request or ledger.open_request(storm.cluster, Origin.AFTER_STORM)
            drain = drains[node.name] = faults.propose(ledger, request, node, fault)
            opened.append(drain)
        store.signals.change(signal, outcome=Outcome.FAULT, drain_id=drain.id)
    return opened


def _fault(ledger: Ledger, signal: Signal) -> Fault | None:
    if signal.severity is Severity.INFO:
        return evidence.adds_up(ledger, signal)
    return rating.fault_of(signal, ledger.site.signals)


def remind(ledger: Ledger) -> float:
    """Gives the time of the next reminder or page."""
    following = NEVER
    for storm in ledger.store.storms.raging():
        policy, age = ledger.site.policy(storm.cluster), duration(ledger.now - storm.began_at)
        text = (
            f"The storm in {storm.cluster} is {age} old. Its faults are held, and automation is "
            "off."
        )
        if ledger.now >= storm.reminded_at + HOUR:
            ledger.store.storms.change(storm, reminded_at=ledger.now)
            ledger.say_in(storm.request_id, "storm", text, urgent=True)
        if storm.called_at is not None and ledger.now >= storm.called_at + policy.escalate_after:
            ledger.store.storms.change(storm, called_at=None)
            held = ledger.store.signals.tally_held(storm.cluster)
            if policy.page_url and any(each.severity is Severity.CRITICAL for each in held):
                ledger.page(storm.request_id, text, [])
        page_at = NEVER if storm.called_at is None else storm.called_at + policy.escalate_after
        following = min(following, storm.reminded_at + HOUR, page_at)
    return following


@dataclass(frozen=True)
class Overview:
    storm: Storm
    nodes: int
    alerts: int
    firing: int
    shared: dict[str, list[tuple[str, int]]]
    """For alert, rack, job and driver: the commonest values, each with its number of nodes."""
    worst: list[str]
    """As many as there are free slots for."""


def overview(store: Store, fleet: Fleet, storm: Storm) -> Overview:
    held = store.signals.tally_held(storm.cluster) if storm.ended_at is None else []
    nodes = fleet.nodes.get(storm.cluster, {})
    seen: dict[str, set[tuple[str, str]]] = defaultdict(set)
    weight: dict[str, Counter[Severity]] = defaultdict(Counter)
    for each in held:
        rack = nodes[each.node].rack if each.node in nodes else ""
        facts = {"alert": each.name, "rack": rack, "job": each.job, "driver": each.driver}
        for what, value in facts.items():
            if value:
                seen[what].add((each.node, value))
        weight[each.node][each.severity] += each.firing
    standing = store.standings.of(storm.cluster)
    ranked = sorted(weight, key=lambda n: (-weight[n][Severity.CRITICAL], -weight[n].total(), n))
    room = min(max(standing.slots - standing.used, 0), MOST_TAKEN)
    return Overview(
        storm=storm,
        nodes=len(weight),
        alerts=sum(each.alerts for each in held),
        firing=sum(each.firing for each in held),
        shared={what: Counter(v for _, v in pairs).most_common(2) for what, pairs in seen.items()},
        worst=[node for node in ranked[:room] if weight[node].total()],
    )
