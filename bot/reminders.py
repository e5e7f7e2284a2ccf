"""What time alone brings about: a proposal expires, or someone is paged."""

from bot.desk.deciding import set_signals_aside
from bot.ledger import Ledger
from bot.lifecycle import State
from bot.model import Channel, Drain, Letter, Line, Severity
from bot.prose import duration, literal, some
from bot.worker import NEVER


def expire(ledger: Ledger) -> float:
    """Gives the time of the next expiry."""
    following = NEVER
    for drain in ledger.store.drains.proposed():
        if drain.severity is Severity.CRITICAL:
            continue
        ttl = ledger.site.policy(drain.cluster).proposal_ttl
        if ledger.now < drain.opened_at + ttl:
            following = min(following, drain.opened_at + ttl)
        else:
            set_signals_aside(ledger, drain)
            text = f"Expired: no one answered in {duration(ttl)}. Nothing was changed."
            ledger.transition(drain, State.EXPIRED, text)
    return following


def escalate(ledger: Ledger) -> float:
    """Gives the time of the next escalation."""
    following = NEVER
    for request in ledger.store.requests.unanswered():
        assert request.called_at is not None
        policy = ledger.site.policy(request.cluster)
        if ledger.now < (due := request.called_at + policy.escalate_after):
            following = min(following, due)
            continue
        drains = [
            drain
            for drain in ledger.store.drains.of_request(request.id)
            if drain.severity is Severity.CRITICAL and needs_a_person(drain)
        ]
        if not drains or not policy.page_url:
            ledger.store.requests.change(request, called_at=None)
            continue
        ledger.store.requests.change(request, paged=True)
        nodes, waited = [drain.node for drain in drains], duration(policy.escalate_after)
        text = (
            f"{some([literal(node) for node in nodes])} in {request.cluster} has needed a person "
            f"for {waited}: {' '.join(drains[0].blocked) or drains[0].reason}"
        )
        line = Line(at=ledger.now, event="page", text=text, nodes=nodes)
        ledger.post(
            Letter(channel=Channel.PAGE, request_id=request.id, lines=[line], created_at=ledger.now)
        )
        for drain in drains:
            ledger.record(drain, "escalated", f"No answer in {waited}, so on-call is being paged.")
    return following


def needs_a_person(drain: Drain) -> bool:
    if drain.state in (State.PROPOSED, State.QUEUED, State.CORDONED, State.ADOPTED):
        return True
    return drain.state.is_open and bool(drain.blocked or drain.failed_check)
