"""Commands that take a node out: proposals, approvals, and an admin's Override and Force."""

from collections.abc import Sequence
from itertools import groupby

from bot.drains import wording
from bot.drains.rules import Action, Result, eligible, proposer, require, require_reason
from bot.drains.tickets import ticket_in
from bot.fleet import Fleet
from bot.ledger import Ledger
from bot.lifecycle import State
from bot.model import (
    NODE_DOWN,
    Consent,
    Decision,
    Drain,
    Event,
    Fault,
    Hold,
    HoldKind,
    Mending,
    Mute,
    Node,
    Origin,
    Outcome,
    Place,
    Plan,
    Request,
    Role,
    SeenWork,
    Severity,
    ShownCard,
    Way,
    revised,
)
from bot.prose import duration, literal, some, when, who

PUT_BACK_TOGETHER = 60.0


def propose(
    ledger: Ledger,
    fleet: Fleet,
    places: Sequence[Place],
    reason: str,
    origin: Origin = Origin.PERSON,
) -> Result:
    """Propose a drain of each node, on one card for each cluster.

    If a node already has an open drain, the reason is posted in that drain's thread.
    """
    reason = require_reason(reason)
    result, fresh = Result(), []
    for place in sorted(places):
        if (drain := ledger.store.drains.open_at(place)) and drain.on_patrol:
            _report_fault(ledger, drain, reason)
            result.passed_over.append(
                f"{literal(place.node)} is having a routine check, which I am ending. Your "
                "proposal gets its card in a moment."
            )
        elif drain:
            text = f"{who(ledger.actor.id)} also asks for a drain: {reason}"
            ledger.record(drain, Event.NOTE, text, reason=reason)
            where = "in its thread"
            if drain.state is State.ADOPTED and origin is Origin.PERSON:
                _report_fault(ledger, drain, reason)
                where = "on its card, where an approver can have its jobs moved"
            elif origin is Origin.PERSON and ledger.site.policy(drain.cluster).auto_repair:
                # The checks cannot show whether what the person has seen is mended.
                ledger.change(drain, mending=Mending.OVER)
                where += ", and I will not put the node back by myself"
            result.passed_over.append(
                f"{literal(place.node)} is already {drain.state.words}; your reason is {where}."
            )
        elif ledger.store.retirements.has(place):
            result.passed_over.append(f"{literal(place.node)} is retired, and out already.")
        else:
            fresh.append(place)
    for cluster, group in groupby(fresh, key=lambda place: place.cluster):
        request = ledger.open_proposal(cluster, origin)
        for place in group:
            result.done.append(ledger.open_drain(request, fleet[place], State.PROPOSED, reason))
    return result


def _report_fault(ledger: Ledger, drain: Drain, reason: str) -> None:
    """Keep a person's reason as a fault, on a drain that was opened for something else."""
    if all(fault.name != reason for fault in drain.faults):
        fault = Fault(
            name=reason,
            kind="",
            severity=Severity.WARNING,
            summary=reason,
            proposed_by=ledger.actor.id,
            revision=ledger.revision(drain.request_id),
        )
        ledger.change(drain, faults=(*drain.faults, fault))


def propose_and_cordon(
    ledger: Ledger, fleet: Fleet, places: Sequence[Place], reason: str
) -> Result:
    """Propose and cordon in one step. The result lists the drains that were approved.

    Without `self_approval`, this only proposes.
    """
    require(ledger.actor, Role.APPROVER)
    propose(ledger, fleet, places, reason)
    result = Result()
    for place in places:
        require(ledger.actor, Role.APPROVER, place.cluster)
        drain, name = ledger.store.drains.open_at(place), literal(place.node)
        if drain and drain.on_patrol:
            result.passed_over.append(
                f"{name} is having a routine check, which I am ending. Cordon it from the card "
                "that follows."
            )
        elif drain is None or drain.state is not State.PROPOSED:
            result.passed_over.append(
                f"{name} is already {drain.state.words if drain else 'retired'}."
            )
        elif not ledger.site.policy(drain.cluster).self_approval:
            result.passed_over.append(f"{name} is proposed. Another approver must answer its card.")
        else:
            result.done += cordon(ledger, [drain]).done
    return result


def keep_reason_as_fault(ledger: Ledger, drain: Drain) -> None:
    """Add the drain's reason as a fault, so that lifting the drain leads to a new proposal."""
    fault = Fault(
        name=drain.reason,
        kind="",
        severity=Severity.WARNING,
        summary=drain.reason,
        proposed_by=proposer(ledger, drain),
    )
    ledger.change(drain, faults=(*drain.faults, fault))


def propose_again(ledger: Ledger, closed: Drain, origin: Origin) -> Drain | None:
    """Carry a closed drain's lasting faults over to a new proposal. Return None if it has none."""
    # Whether a node is still silent is found out afresh.
    lasting = (each for each in closed.faults if not each.has_passed and each.kind != NODE_DOWN)
    if not (faults := tuple(lasting)):
        return None
    faults = tuple(revised(fault, revision=0) for fault in faults)
    request = _card_to_share(ledger, closed, origin) or ledger.open_request(closed.cluster, origin)
    node = Node(closed.node, identity=closed.identity, rack=closed.rack)
    drain = ledger.open_drain(request, node, State.PROPOSED, faults[0].summary, faults=faults)
    for signal in ledger.store.signals.of_drain(closed):
        ledger.store.signals.change(signal, drain_id=drain.id)
    return drain


def _card_to_share(ledger: Ledger, closed: Drain, origin: Origin) -> Request | None:
    """Nodes that someone puts back together, with their faults open, get one card."""
    if origin is not Origin.RELAPSE:
        return None
    request = ledger.store.requests.latest(closed.cluster, origin, ledger.now - PUT_BACK_TOGETHER)
    # No one would look again at a card that has been answered.
    return request if request and ledger.store.drains.are_all_proposed(request.id) else None


def approve(ledger: Ledger, drains: Sequence[Drain], plan: Plan, shown: ShownCard) -> Result:
    return _apply_plan(ledger, eligible(ledger, Action.APPROVE, drains, shown), plan, shown)


def replan(ledger: Ledger, drains: Sequence[Drain], plan: Plan, shown: ShownCard) -> Result:
    """Approve with a chosen plan, or change the plan of a drain that is under way."""
    return _apply_plan(ledger, eligible(ledger, Action.REPLAN, drains, shown), plan, shown)


def cordon(ledger: Ledger, drains: Sequence[Drain], shown: ShownCard | None = None) -> Result:
    result = eligible(ledger, Action.CORDON, drains, shown)
    for drain in result.done:
        ledger.change(drain, approval=_consent(ledger, None))
        text = "{who} approved a cordon, which leaves running work alone."
        if not ledger.actor.is_person:
            text = wording.automatically(ledger.actor.id)
        decide(ledger, drain, Event.CORDON_APPROVED, text)
        ledger.transition(drain, State.QUEUED)
    return result


def deny(ledger: Ledger, drains: Sequence[Drain], shown: ShownCard | None = None) -> Result:
    result = eligible(ledger, Action.DENY, drains, shown)
    for drain in result.done:
        note_decision(ledger, drain, Event.DENIED)
        close_as_denied(ledger, drain, f"{who(ledger.actor.id)} denied the drain.")
    return result


def close_as_denied(ledger: Ledger, drain: Drain, text: str) -> None:
    until = ledger.now + ledger.site.policy(drain.cluster).mute
    for fault in drain.faults:
        ledger.store.mutes.add(
            Mute(
                name=fault.name,
                cluster=drain.cluster,
                node=drain.node,
                up_to=fault.severity,
                until=until,
                actor=ledger.actor.id,
            )
        )
    if drain.faults:
        text += f" The alert is muted on this node until {when(until)}, unless it gets worse."
    set_signals_aside(ledger, drain)
    ledger.transition(drain, State.DENIED, text)


def set_signals_aside(ledger: Ledger, drain: Drain) -> None:
    for signal in ledger.store.signals.of_drain(drain):
        ledger.store.signals.change(signal, outcome=Outcome.SET_ASIDE)


def take_over(ledger: Ledger, drains: Sequence[Drain], shown: ShownCard | None = None) -> Result:
    """Make adopted drains the bot's own. This approves no stop, so they get no deadline."""
    result = eligible(ledger, Action.TAKE_OVER, drains, shown)
    for drain in result.done:
        decide(ledger, drain, Event.TAKEN_OVER, "{who} took the drain over. Its jobs may finish.")
        claim(ledger, drain)
        ledger.change(drain, plan=Plan(way=Way.FINISH, deadline=None), deadline_at=None)
        ledger.transition(drain, State.DRAINING)
    return result


def claim(ledger: Ledger, drain: Drain) -> None:
    """Replace someone else's reason with the bot's, so that no health check lifts the drain."""
    ledger.change(drain, approval=_consent(ledger, None), force=None)
    ledger.store.holds.add(
        Hold(
            kind=HoldKind.ISOLATION,
            cluster=drain.cluster,
            node=drain.node,
            drain_id=drain.id,
            request_id=drain.mark.request,
            replaces=drain.reason,
        )
    )


def override(ledger: Ledger, drains: Sequence[Drain], reason: str, shown: ShownCard) -> Result:
    result = eligible(ledger, Action.OVERRIDE, drains, shown)
    reason = require_reason(reason)
    for drain in result.done:
        ledger.change(drain, override=_consent(ledger, shown))
        decide(ledger, drain, Event.OVERRIDE, "{who} overrode the limit:", reason)
    return result


def force(ledger: Ledger, drains: Sequence[Drain], reason: str, shown: ShownCard) -> Result:
    result = eligible(ledger, Action.FORCE, drains, shown)
    reason = require_reason(reason)
    for drain in result.done:
        ledger.change(drain, force=_consent(ledger, shown), postponed_to=None)
        decide(ledger, drain, Event.FORCE, "{who} forced the stop:", reason)
    return result


def note(ledger: Ledger, drains: Sequence[Drain], text: str) -> Result:
    require(ledger.actor, Role.APPROVER)
    text = require_reason(text)
    for drain in drains:
        require(ledger.actor, Role.APPROVER, drain.cluster)
        ledger.answered(drain)
        ledger.change(drain, note=text, ticket=ticket_in(text, drain.node, drain.ticket))
        ledger.record(drain, Event.NOTE, f"{who(ledger.actor.id)} notes: {text}", reason=text)
    return Result(list(drains))


def note_on(ledger: Ledger, places: Sequence[Place], text: str) -> Result:
    """Add a note to nodes, even those with no open drain: a ticket's number often comes late."""
    drains = {place: ledger.store.drains.open_at(place) for place in places}
    result = note(ledger, [drain for drain in drains.values() if drain], text)
    for place, drain in drains.items():
        if not drain:
            require(ledger.actor, Role.APPROVER, place.cluster)
            ledger.log_event(Event.NOTE, require_reason(text), place)
    return result


def decide(ledger: Ledger, drain: Drain, event: Event, text: str, reason: str = "") -> None:
    """Record a decision and post it in the thread.

    `text` is a format string, with {who} for the actor, so it must not contain user input.
    """
    note_decision(ledger, drain, event)
    said = f"{text.format(who=wording.subject(ledger.actor.id))} {reason}".strip()
    ledger.record(drain, event, said, reason=reason)


def note_decision(ledger: Ledger, drain: Drain, event: Event) -> None:
    """Store a person's decision, so that a click on an older card is told who decided first."""
    if ledger.actor.is_person and not drain.roll_id:
        revision = ledger.revision(drain.request_id)
        ledger.change(drain, decision=Decision(by=ledger.actor.id, event=event, revision=revision))
    if ledger.actor.is_person:
        ledger.answered(drain)
        if drain.is_mending:
            ledger.change(drain, mending=Mending.OVER)


def start_draining(ledger: Ledger, drain: Drain, plan: Plan) -> None:
    """Start the plan's deadline, and move the drain to `DRAINING` unless it moves work already."""
    deadline_at = None if plan.deadline is None else ledger.now + plan.deadline
    ledger.change(drain, deadline_at=deadline_at, postponed_to=None)
    if not drain.moves_work:
        ledger.transition(drain, State.DRAINING, by=drain.approval.by if drain.approval else "")


def stop_moving_work(ledger: Ledger, drain: Drain) -> None:
    """Drop the plan of a node that someone else keeps out. It stays adopted."""
    ledger.change(drain, plan=None, deadline_at=None, force=None, blocked=(), waiting="")
    ledger.answered(drain)


def announce_late_work(ledger: Ledger, drain: Drain, work: Sequence[SeenWork]) -> None:
    """Say in the thread which of these workloads the approval does not cover."""
    late = [each.work.title for each in work if not each.covered_by(drain.approval)]
    if late and drain.plan:
        until = "it ends" if drain.plan.deadline is None else "the deadline"
        text = f"The approved card did not show {some(late)}, so it is left alone until {until}."
        ledger.record(drain, Event.WORK_LANDED, text)


def _apply_plan(ledger: Ledger, result: Result, plan: Plan, shown: ShownCard) -> Result:
    for drain in result.done:
        # Changing only the way must not push back a deadline that is already running.
        keeps_deadline = drain.moves_work and plan.way is not Way.FINISH
        ledger.change(
            drain,
            approval=_consent(ledger, shown),
            plan=plan,
            force=None,
            postponed_to=None,
            blocked=(),
        )
        decide(
            ledger, drain, Event.APPROVED, f"{{who}} approved the drain. {_describe(plan, drain)}."
        )
        announce_late_work(ledger, drain, drain.work or ())
        if drain.state is State.PROPOSED:
            ledger.transition(drain, State.QUEUED)
        elif drain.state is not State.QUEUED and not (keeps_deadline and drain.deadline_at):
            start_draining(ledger, drain, plan)
    return result


def _describe(plan: Plan, drain: Drain) -> str:
    if drain.work == ():
        return "Nothing is running on the node"
    if plan.replicas_stay and plan.deadline is not None:
        return f"I will let all the work run for {duration(plan.deadline)}, and then move it"
    if drain.work and all(work.replaceable for work in drain.workloads):
        return "I will move its replicas elsewhere"
    limit = ", keeping its whole time limit" * plan.whole_limit
    if plan.way is Way.STOP:
        return f"I will stop the work now{limit}"
    if plan.way is Way.CHECKPOINT:
        return f"I will have the work checkpoint, and then move it{limit}"
    if plan.deadline is None:
        return "I will let the work finish, however long it takes"
    return f"I will let the work finish, for up to {duration(plan.deadline)}"


def _consent(ledger: Ledger, shown: ShownCard | None) -> Consent:
    return Consent(
        by=ledger.actor.id,
        at=ledger.now,
        revision=shown.revision if shown else 0,
        priced_at=shown.at if shown and ledger.actor.is_person else None,
    )
