"""Commands that start repair actions and checks, and that ask for an RMA packet."""

from collections.abc import Sequence

from bot.drains import approving, closing
from bot.drains.rules import Action, Result, eligible, objection, require
from bot.fleet import Fleet, suggest
from bot.ledger import Ledger
from bot.lifecycle import State
from bot.model import (
    DONE,
    RETURN,
    Declined,
    Drain,
    Event,
    Line,
    MessageKind,
    Origin,
    OutboxMessage,
    Place,
    Repair,
    RepairPhase,
    Role,
    ShownCard,
)
from bot.prose import literal, who

_REASONS = {
    Origin.BASELINE: "learning what a healthy node looks like",
    Origin.PATROL: "a routine check by the patrol",
}


def require_action(ledger: Ledger, cluster: str, name: str) -> None:
    if name not in (actions := ledger.site.clusters[cluster].actions):
        raise Declined(
            f"{cluster} has no action {literal(name)}; it has {', '.join(actions)}."
            f"{suggest(name, actions)}"
        )


def repair(
    ledger: Ledger, drains: Sequence[Drain], name: str, shown: ShownCard | None = None
) -> Result:
    result = _eligible_for(ledger, drains, name, shown)
    for drain in result.done:
        require_action(ledger, drain.cluster, name)
        settings = ledger.site.clusters[drain.cluster]
        action = settings.actions[name]
        first = action.repairs and not (drain.work or set(drain.repairs) - {DONE})
        begun = Repair(
            action=name,
            by=ledger.actor.id,
            number=ledger.revision(drain.request_id),
            phase=RepairPhase.EVIDENCE if first and settings.evidence else RepairPhase.READY,
            since=ledger.now,
        )
        ledger.change(
            drain,
            repair=begun,
            repairs=(*drain.repairs, name) if action.repairs else drain.repairs,
            next_steps=drain.next_steps or ((RETURN,) if action.then_check else ()),
        )
        approving.decide(ledger, drain, Event.REPAIR_REQUESTED, f"{{who}} started the {name}.")
    return result


def repair_and_check(
    ledger: Ledger, drains: Sequence[Drain], name: str, shown: ShownCard
) -> Result:
    result = repair(ledger, drains, name, shown)
    for drain in result.done:
        ledger.change(drain, next_steps=drain.next_steps or (RETURN,))
    return result


def powers_off(ledger: Ledger, clusters: set[str], name: str) -> bool:
    """True if the action powers a node off. Raises Declined if only some of the clusters' does."""
    known = ledger.site.clusters
    actions = (known[cluster].actions.get(name) for cluster in clusters & known.keys())
    answers = {bool(action and action.powers_off) for action in actions}
    if len(answers) > 1:
        raise Declined(f"{literal(name)} is not the same in these clusters. Take one at a time.")
    return any(answers)


def _eligible_for(
    ledger: Ledger, drains: Sequence[Drain], name: str, shown: ShownCard | None
) -> Result:
    if not powers_off(ledger, {drain.cluster for drain in drains}, name):
        return eligible(ledger, Action.REPAIR, drains, shown)
    # A card's button is for its dead nodes, and must not reach those that are only empty.
    meant = [drain for drain in drains if not shown or drain.state is State.DRAINING]
    result = eligible(ledger, Action.POWER_OFF, meant, shown)
    works = (work for drain in result.done for work in drain.workloads)
    protected = next((work for work in works if work.protected and not work.stopping), None)
    if protected and ledger.actor.role < Role.ADMIN:
        raise Declined(
            f"{protected.title} {protected.protected}, so only an admin can power its node off."
        )
    return result


def done(ledger: Ledger, drains: Sequence[Drain], shown: ShownCard | None = None) -> Result:
    """Record that a person or a script has done the work on empty nodes, so checks can start."""
    result = eligible(ledger, Action.DONE, drains, shown)
    for drain in result.done:
        approving.decide(ledger, drain, Event.REPAIR_DONE, "{who} said that the work is done.")
        ledger.change(
            drain, repairs=tuple(dict.fromkeys((*drain.repairs, DONE))), next_steps=(RETURN,)
        )
    return result


def check(
    ledger: Ledger, fleet: Fleet, places: Sequence[Place], origin: Origin = Origin.CHECK
) -> Result:
    """Run the checks on these nodes.

    A node in service is cordoned first, within the limits, and is checked once it is empty.
    """
    require(ledger.actor, Role.APPROVER)
    result, fresh = Result(), []
    for place in places:
        drain, name = ledger.store.drains.open_at(place), literal(place.node)
        require(ledger.actor, Role.APPROVER, place.cluster)
        if not ledger.site.clusters[place.cluster].checks:
            raise Declined(f"{place.cluster} has no checks. List some under {literal('checks')}.")
        if drain is None:
            fresh.append(place)
        elif origin is Origin.BASELINE:
            result.passed_over.append(f"{name} is {drain.state.words}, so it may not be healthy.")
        elif why := objection(Action.RETURN, drain):
            result.passed_over.append(f"{name} {why}")
        else:
            result.done += closing.return_to_service(ledger, [drain]).done
    reason = _REASONS.get(origin, "running the checks")
    proposed = approving.propose(ledger, fleet, fresh, reason, origin)
    for drain in proposed.done:
        ledger.change(drain, next_steps=(RETURN,), on_patrol=origin is Origin.PATROL)
        if ledger.site.policy(drain.cluster).self_approval or not ledger.actor.is_person:
            approving.cordon(ledger, [drain])
    return Result(result.done + proposed.done, result.passed_over + proposed.passed_over)


def send_packet(ledger: Ledger, place: Place) -> None:
    """Upload the node's packet: in the channel for a person, or else in its drain's thread."""
    require(ledger.actor, Role.APPROVER, place.cluster)
    drain = None if ledger.actor.is_person else ledger.store.drains.open_at(place)
    ledger.log_event(Event.RMA, "evidence packet requested", place)
    asked = f", as {who(ledger.actor.id)} asked" * ledger.actor.is_person
    text = f"The RMA packet for {literal(place.node)}{asked}."
    ledger.post(
        OutboxMessage(
            channel=MessageKind.PACKET,
            request_id=drain.request_id if drain and not drain.on_patrol else None,
            about=place,
            cluster=place.cluster,
            lines=[Line(at=ledger.now, event=Event.RMA, text=text)],
            created_at=ledger.now,
        )
    )
