"""Ending a drain: putting the node back, with checks or without, or leaving it out for good."""

from collections.abc import Sequence

from bot.drains.approving import (
    claim,
    close_as_denied,
    decide,
    keep_reason_as_fault,
    note_decision,
    set_signals_aside,
    stop_moving_work,
)
from bot.drains.rules import Action, Result, after_a_false_alarm, eligible, require, require_reason
from bot.fleet import Fleet
from bot.ledger import Ledger
from bot.lifecycle import State
from bot.model import (
    DONE,
    CheckRun,
    Consent,
    Drain,
    Ending,
    Event,
    HoldKind,
    Origin,
    Outcome,
    Place,
    RecoveryStage,
    Retirement,
    Role,
    RollState,
    ShownCard,
)
from bot.prose import clean, who
from bot.store import Store

NO_REASON = "no reason given"
CLUSTER_LEFT = "Its cluster has left the configuration."
"""What a closed drain is `waiting` on while its faults may yet go to the cluster's new name.

The bookmark of this name has the last time that a drain was closed so.
"""


def cancel(ledger: Ledger, drains: Sequence[Drain], shown: ShownCard | None = None) -> Result:
    result = eligible(ledger, Action.CANCEL, drains, shown)
    for drain in result.done:
        note_decision(ledger, drain, Event.CANCELLED)
        if drain.state is State.VALIDATING:
            end_checks(
                ledger, drain, f"{who(ledger.actor.id)} stopped the checks. The node stays out."
            )
        elif drain.state is State.ADOPTED:
            stop_moving_work(ledger, drain)
            text = (
                f"{who(ledger.actor.id)} cancelled, so I leave the jobs alone. The node stays out."
            )
            ledger.record(drain, Event.CANCEL_REQUESTED, text)
        else:
            _put_back(ledger, drain)
    return result


def false_alarm(ledger: Ledger, drains: Sequence[Drain], reason: str, shown: ShownCard) -> Result:
    """Close the drains' faults, and undo what was done because of them."""
    result = eligible(ledger, Action.FALSE_ALARM, drains, shown)
    reason = require_reason(reason)
    for drain in result.done:
        decide(ledger, drain, Event.FALSE_ALARM, "{who} called it a false alarm:", reason)
        if drain.state is State.PROPOSED:
            ledger.change(drain, note=reason)
            close_as_denied(ledger, drain, "The node stays in service.")
            continue
        ledger.change(drain, faults=(), note=drain.note or reason)
        if drain.state is State.ADOPTED:
            stop_moving_work(ledger, drain)
        if why := after_a_false_alarm(drain):
            ledger.say(drain, Event.FALSE_ALARM, f"The fault is closed. The node {why}")
        else:
            _put_back(ledger, drain)
    return result


def return_to_service(
    ledger: Ledger, drains: Sequence[Drain], shown: ShownCard | None = None
) -> Result:
    result = eligible(ledger, Action.RETURN, drains, shown)
    for drain in result.done:
        checks = sorted(ledger.site.clusters[drain.cluster].checks, key=lambda each: each.expense)
        names = ", ".join(check.name for check in checks)
        plan = (
            f"It must first pass these checks: {names}."
            if checks
            else "This cluster has no checks, so it goes back unchecked."
        )
        decide(ledger, drain, Event.RETURN_REQUESTED, f"{{who}} started the node's return. {plan}")
        _validate(ledger, drain, [CheckRun(name=check.name) for check in checks])
    return result


def force_return(ledger: Ledger, drains: Sequence[Drain], reason: str) -> Result:
    result = eligible(ledger, Action.FORCE_RETURN, drains)
    reason = require_reason(reason)
    for drain in result.done:
        decide(
            ledger, drain, Event.RETURN_FORCED, "{who} forced its return, without checks:", reason
        )
        _validate(ledger, drain, [])
        ledger.change(
            drain,
            ending=Ending(state=State.RETURNED, by=ledger.actor.id, reason=reason, forced=True),
        )
    return result


def retire(ledger: Ledger, drains: Sequence[Drain], reason: str) -> Result:
    result = eligible(ledger, Action.RETIRE, drains)
    reason = require_reason(reason)
    for drain in result.done:
        note_decision(ledger, drain, Event.RETIRED)
        text = f"{who(ledger.actor.id)} has retired the node, so it stays out for good: {reason}"
        ledger.transition(drain, State.RETIRED, text, reason=reason)
        give_up_hold(ledger, drain)
        ledger.store.retirements.add(
            Retirement(cluster=drain.cluster, node=drain.node, identity=drain.identity)
        )
    return result


def bring_back(ledger: Ledger, fleet: Fleet, places: Sequence[Place]) -> None:
    """Undo the retirement of those of the nodes that are retired, so that they can be returned."""
    for place in places:
        if retirement := ledger.store.retirements.at(place):
            require(ledger.actor, Role.APPROVER, place.cluster)
            ledger.store.retirements.remove(retirement)
            request, node = ledger.open_request(place.cluster, Origin.ADOPTION), fleet[place]
            reason, since = node.reason or NO_REASON, node.out_since or ledger.now
            ledger.open_drain(request, node, State.ADOPTED, reason, out_since=since)


def forget_removed_clusters(ledger: Ledger) -> None:
    """At startup, close what is open in clusters that have left the configuration.

    A cluster may only have been renamed, so its open faults are kept for its successor.
    """
    newcomers = _note_newcomers(ledger)
    _hand_over_held_faults(ledger, newcomers)
    if len(newcomers) == 1:
        _hand_over_retirements(ledger, newcomers[0])
    for roll in ledger.store.rolls.open():
        if roll.cluster not in ledger.site.clusters:
            ledger.store.rolls.change(roll, state=RollState.ABORTED, closed_at=ledger.now)
            ledger.redraw(roll.request_id)
    for storm in ledger.store.storms.raging():
        if storm.cluster not in ledger.site.clusters:
            ledger.store.storms.change(storm, ended_at=ledger.now, ended_by=ledger.actor.id)
            ledger.redraw(storm.request_id)
    for move in ledger.store.moves.recovering():
        if move.cluster not in ledger.site.clusters:
            ledger.change_interruption(move, stage=RecoveryStage.GIVEN_UP, note=CLUSTER_LEFT)
            ledger.store.moves.change(move, closed_at=ledger.now)
    for drain in ledger.store.drains.open():
        if drain.cluster not in ledger.site.clusters:
            _leave_behind(ledger, drain)


def joined_at(store: Store, cluster: str) -> float:
    """Return the last start of the bot at which the cluster was new to it; 0 if there was none."""
    return store.bookmark(f"joined {cluster}") or 0


def _note_newcomers(ledger: Ledger) -> list[str]:
    """Record and return the clusters that have not been read since they were configured."""
    statuses = ledger.store.cluster_statuses
    newcomers = [name for name in ledger.site.clusters if not statuses.of(name).size]
    for name in newcomers:
        ledger.store.set_bookmark(f"joined {name}", ledger.now)
    for status in statuses.all():
        if status.cluster not in ledger.site.clusters:
            statuses.change(status, size=0)
    return newcomers


def _hand_over_held_faults(ledger: Ledger, newcomers: Sequence[str]) -> None:
    """Have a removed cluster's storm sorted again in its one successor, or else when it repeats."""
    signals = ledger.store.signals
    known = {each.cluster for each in ledger.store.cluster_statuses.all()}
    for cluster in known - ledger.site.clusters.keys() if newcomers else ():
        places = [Place(cluster, node) for node in signals.held_nodes(cluster, -1)]
        for signal in (each for place in places for each in signals.held_at(place)):
            if len(newcomers) == 1:
                signals.change(signal, pending=True, outcome=None, cluster_hint=newcomers[0])
            else:
                signals.change(signal, outcome=Outcome.SET_ASIDE)


def _hand_over_retirements(ledger: Ledger, successor: str) -> None:
    """The successor's first pass drops each one whose node is in service, or is another machine."""
    table = ledger.store.retirements
    for each in table.all():
        if each.cluster not in ledger.site.clusters and not table.has(Place(successor, each.node)):
            table.change(each, cluster=successor)


def _leave_behind(ledger: Ledger, drain: Drain) -> None:
    give_up_hold(ledger, drain)
    text = f"{CLUSTER_LEFT} The node is left as it is."
    if drain.faults:
        text += " If the cluster has a new name, the node's faults follow it there."
    ledger.transition(drain, State.GONE, text)
    if drain.faults:
        ledger.change(drain, waiting=CLUSTER_LEFT)
        ledger.store.set_bookmark(CLUSTER_LEFT, ledger.now)


def give_up_hold(ledger: Ledger, drain: Drain) -> None:
    """Stop keeping the node out, and leave it as it is. The bot will not put it back in service."""
    for hold in ledger.store.holds.of_drain(drain):
        if hold.kind is HoldKind.ISOLATION:
            ledger.store.holds.change(
                hold, kind=HoldKind.LEFTOVERS, tried_at=ledger.now, trouble=None
            )


def end_checks(ledger: Ledger, drain: Drain, text: str) -> None:
    """End the checks with the node still out: `OUT_OF_SERVICE` if known empty, else `CORDONED`."""
    ledger.transition(drain, State.OUT_OF_SERVICE if drain.work == () else State.CORDONED, text)


def fail_checks(
    ledger: Ledger, drain: Drain, finding: str, *, blames: bool = True, began: bool = True
) -> None:
    """End the checks as failed. The finding becomes the node's reason, in the cluster too.

    `blames` is False if the finding is not the node's fault. `began` is False if the scheduler
    would not start a check, which says nothing about the node, so that it keeps its reason.
    """
    reason = clean(finding) if began else drain.reason
    ledger.change(drain, reason=reason, failed_checks=drain.failed_checks or blames)
    if blames and not drain.faults:
        keep_reason_as_fault(ledger, drain)
    cause = f"the {finding}" if finding.startswith("check ") else finding
    ledger.record(drain, Event.CHECK_FAILED, f"The node stays out, since {cause}")
    end_checks(ledger, drain, "")
    if not drain.is_mending:
        ledger.call_for_a_person(drain)
    for hold in ledger.store.holds.of_drain(drain):
        if hold.kind is HoldKind.ISOLATION and hold.placed:
            ledger.store.holds.change(hold, attempts=0)


def _validate(ledger: Ledger, drain: Drain, checks: Sequence[CheckRun]) -> None:
    if drain.state is State.ADOPTED:
        claim(ledger, drain)
    asked = Consent(by=ledger.actor.id, at=ledger.now, revision=ledger.revision(drain.request_id))
    # No one has said that the work by hand is done, so a roll must not count the node as done.
    repairs = tuple(name for name in drain.repairs if name != DONE or DONE not in drain.next_steps)
    ledger.change(drain, checks=tuple(checks), return_asked=asked, next_steps=(), repairs=repairs)
    if drain.state is not State.VALIDATING:
        ledger.transition(drain, State.VALIDATING)


def _put_back(ledger: Ledger, drain: Drain) -> None:
    by = ledger.actor.id
    if drain.state.is_ours:
        ledger.change(
            drain,
            ending=Ending(state=State.CANCELLED, by=by),
            next_steps=(),
            waiting="",
            blocked=(),
        )
        ledger.record(
            drain,
            Event.CANCEL_REQUESTED,
            f"{who(by)} cancelled the drain, so I am putting the node back.",
        )
    else:
        if drain.faults:
            set_signals_aside(ledger, drain)
        ledger.transition(
            drain, State.CANCELLED, f"{who(by)} cancelled the drain. Nothing was changed."
        )
