"""Decide what each signal amounts to: a new proposal, news for an open drain, or evidence."""

from collections.abc import Sequence

from bot.desk.closing import fail_checks
from bot.fleet import Fleet, NotRead, host_of, suggest
from bot.ledger import Ledger
from bot.lifecycle import State
from bot.model import (
    TRANSIENT_KINDS,
    Drain,
    Fault,
    Origin,
    Outcome,
    Place,
    Severity,
    Signal,
)
from bot.prose import literal, shorten, some
from bot.units import DAY


class Sorter:
    """Sorts one batch, in one ledger."""

    def __init__(self, ledger: Ledger, fleet: Fleet) -> None:
        self._ledger, self._store, self._fleet = ledger, ledger.store, fleet
        self._mutes = self._store.mutes.active(ledger.now)
        self._strays: list[tuple[Signal, list[Place]]] = []
        self.unknown_names: set[str] = set()
        """Some signals wait for the schedulers to be asked about these."""
        self.waiting = False
        """Some signals wait for a cluster to be read."""

    def sort(self, signals: Sequence[Signal]) -> None:
        for signal in signals:
            if signal.outcome in (None, Outcome.UNMATCHED):
                self._place(signal)
            else:
                self._resolved(signal)
        self._announce_strays()

    def _place(self, signal: Signal) -> None:
        try:
            places = self._fleet.locate(signal.hints, signal.cluster_hint)
        except NotRead:
            self.waiting = True
            return
        if not places:
            if (behind := self._fleet.behind_agent(signal.hints)) is None:
                self.unknown_names.update(map(host_of, signal.hints))
                return
            places = behind
        if len(places) != 1:
            self._strays.append((signal, places))
            return
        cluster, node = place = places[0]
        located = signal.model_copy(update={"cluster": cluster, "node": node})
        outcome, drain = self._weigh(located, place), None
        if outcome is Outcome.FAULT:
            drain = self._raise_fault(located, place)
        self._store.signals.change(
            signal,
            pending=False,
            cluster=cluster,
            node=node,
            outcome=outcome,
            drain_id=drain and drain.id,
        )

    def _weigh(self, signal: Signal, place: Place) -> Outcome:
        passed = signal.resolved_at is not None and signal.kind in TRANSIENT_KINDS
        if signal.severity is Severity.INFO or passed or self._store.retirements.has(place):
            return Outcome.EVIDENCE
        if any(mute.covers(signal) for mute in self._mutes):
            return Outcome.SET_ASIDE
        return Outcome.FAULT

    def _raise_fault(self, signal: Signal, place: Place) -> Drain:
        fault = Fault(
            name=signal.name,
            kind=signal.kind,
            severity=signal.severity,
            summary=signal.summary,
            since=signal.started_at,
            slowdown=signal.slowdown,
            dooms=signal.kind == "missing-gpu",
            firing=signal.resolved_at is None,
        )
        if drain := self._store.drains.open_at(place):
            self._join(drain, fault)
            return drain
        request = self._ledger.open_request(place.cluster, Origin.ALERT)
        drain = self._ledger.open_drain(
            request, self._fleet[place], State.PROPOSED, fault.summary, faults=(fault,)
        )
        if fault.severity is Severity.CRITICAL:
            self._ledger.call_for_a_person(drain)
        return drain

    def _join(self, drain: Drain, fault: Fault) -> None:
        """Only a new kind of fault, or a worse one, is worth a message."""
        ledger, was = self._ledger, drain.severity
        known = next((each for each in drain.faults if each.name == fault.name), None)
        is_news = known is None or fault.severity.rank > known.severity.rank
        fault = fault.model_copy(update={"revision": ledger.revision(drain.request_id)})
        if known:
            update = {
                "count": known.count + 1,
                "firing": known.firing or fault.firing,
                "slowdown": fault.slowdown or known.slowdown,
                "dooms": known.dooms or fault.dooms,
            }
            merged = (fault if is_news else known).model_copy(update=update)
            faults = [merged if each is known else each for each in drain.faults]
        else:
            faults = [*drain.faults, fault]
        ledger.change(drain, faults=tuple(sorted(faults, key=lambda each: -each.severity.rank)))
        if is_news:
            ledger.record(
                drain,
                "signal",
                f"New {fault.severity} signal: {fault.summary}",
                reason=fault.summary,
            )

        if drain.state is State.VALIDATING:
            fail_checks(ledger, drain, f"a fault came during the checks: {fault.summary}")
        elif drain.ending and fault.severity is Severity.CRITICAL:
            ledger.change(drain, ending=None)
            ledger.record(
                drain, "cancel_void", "A critical fault came first, so the node stays out."
            )
            ledger.call_for_a_person(drain)
        elif drain.severity is not was and drain.state is not State.OUT_OF_SERVICE:
            if drain.state is State.PROPOSED:
                ledger.change(drain, reason=fault.summary)
            ledger.call_for_a_person(drain)

    def _resolved(self, signal: Signal) -> None:
        self._store.signals.change(signal, pending=False)
        drain = self._store.drains.get(signal.drain_id) if signal.drain_id else None
        if (
            not drain
            or not drain.state.is_open
            or self._store.signals.is_firing(drain, signal.name)
        ):
            return
        faults = tuple(
            fault.model_copy(update={"firing": False}) if fault.name == signal.name else fault
            for fault in drain.faults
        )
        if faults == drain.faults:
            return
        self._ledger.change(drain, faults=faults)
        by_a_person = self._store.requests[drain.request_id].origin is Origin.PERSON
        if drain.state is State.PROPOSED and not by_a_person and all(f.has_passed for f in faults):
            text = "Withdrawn: the signal cleared before anyone answered."
            self._ledger.transition(drain, State.WITHDRAWN, text)
            return
        stays = "the proposal stays open" if drain.state is State.PROPOSED else "nothing changes"
        if drain.state is State.ADOPTED:
            stays = "the node stays out, as someone else left it"
        text = (
            f"The alert has resolved: {shorten(signal.summary, 150)}. That is no repair, so "
            f"{stays}."
        )
        self._ledger.record(drain, "signal_resolved", text)

    def _announce_strays(self) -> None:
        """One notice for the batch, leaving out what has had one in the past day."""
        if not self._strays:
            return
        earlier = self._store.signals.unmatched_since(self._ledger.now - DAY)
        told = {(signal.name, signal.hints[:1]) for signal in earlier}
        sentences = []
        for signal, places in self._strays:
            if (signal.name, signal.hints[:1]) not in told and signal.outcome is None:
                sentences.append((signal, places))
            told.add((signal.name, signal.hints[:1]))
            self._store.signals.change(signal, pending=False, outcome=Outcome.UNMATCHED)
        if sentences:
            first = [self._explain(*stray) for stray in sentences[:5]]
            text = some(first + [""] * (len(sentences) - len(first)), 5, " ")
            self._ledger.announce("unmatched", text)

    def _explain(self, signal: Signal, places: Sequence[Place]) -> str:
        alert = f"The {signal.severity} alert “{shorten(signal.summary, 150)}”"
        if not signal.hints:
            return (
                f"{alert} matches no node, since it names none. Give it a {literal('node')} label."
            )
        name = literal(shorten(signal.hints[0], 80))
        if places:
            choices = some([literal("/".join(place)) for place in places], 4, " or ")
            return (
                f"{alert} names {name}, which could be {choices}. Give it a {literal('cluster')} "
                "label."
            )
        known = (node for nodes in self._fleet.nodes.values() for node in nodes)
        return f"{alert} names {name}, which matches no node.{suggest(signal.hints[0], known)}"
