"""What people can ask for about an interrupted job, or one that waits for nodes."""

from collections.abc import Sequence

from bot.drains.rules import require
from bot.jobs.commands import require_owner
from bot.ledger import Ledger
from bot.model import (
    Cause,
    Consent,
    Declined,
    Event,
    Interruption,
    Move,
    Origin,
    Place,
    RecoveryStage,
    Role,
    ShownCard,
    SpareState,
    Workload,
    revised,
)
from bot.prose import literal, who
from bot.recovery import wording


def awaits_answer(move: Move) -> bool:
    """True if an approver or the job's owner can have the job restarted now."""
    found = move.recovery
    if not found or found.stage is not RecoveryStage.ASKING or move.work.protected:
        return False
    return found.consent is None or found.is_automatic


def approve(ledger: Ledger, shown: ShownCard) -> None:
    """Restart the jobs that the card named, stopping those that are hung."""
    for move in _named_on(ledger, shown):
        _allow(ledger, move, f"approved a restart of {move.work.job_title}")


def deny(ledger: Ledger, shown: ShownCard) -> None:
    for move in _named_on(ledger, shown):
        assert move.interruption
        held = " It is still held in the queue." if move.interruption.stopped_at else ""
        text = f"{who(ledger.actor.id)} has denied a restart, so I leave it as it is.{held}"
        ledger.change_interruption(move, stage=RecoveryStage.GIVEN_UP, consent=None, note=text)
        ledger.tell(move, Event.RESTART_DENIED, f"{move.work.job_title}: {text}")
        ledger.write_to_owner(move, Event.RESTART_DENIED, f"{move.work.job_title}: {text}")
        ledger.touched.add(Place(move.cluster, move.node))


def restart_as_owner(ledger: Ledger, move: Move) -> None:
    require_owner(ledger, move)
    if not awaits_answer(move):
        raise Declined(_why_too_late([move]))
    _allow(ledger, move, f"asked for a restart of {move.work.job_title}, as its owner")


def _named_on(ledger: Ledger, shown: ShownCard) -> list[Move]:
    require(ledger.actor, Role.APPROVER, ledger.store.requests[shown.request].cluster)
    moves = ledger.store.moves.of_request(shown.request)
    named = [
        move
        for move in filter(awaits_answer, moves)
        if move.interruption and move.interruption.revision <= shown.revision
    ]
    if not named:
        raise Declined(_why_too_late(moves))
    return named


def _why_too_late(moves: Sequence[Move]) -> str:
    states = [f"{move.work.job_title}: {wording.status(move)}" for move in moves[:3]]
    return " ".join(["That no longer applies, so nothing was done.", *states])


def _allow(ledger: Ledger, move: Move, text: str) -> None:
    ledger.change_interruption(move, consent=Consent(by=ledger.actor.id, at=ledger.now), note="")
    ledger.tell(move, Event.RESTART_APPROVED, f"{who(ledger.actor.id)} {text}.")
    ledger.touched.add(Place(move.cluster, move.node))


def lend(ledger: Ledger, cluster: str, work: Workload) -> None:
    """Open one more spare for a job that waits in the queue, and reserve it for that job."""
    require(ledger.actor, Role.APPROVER, cluster)
    slots = ledger.store.spare_slots.of_cluster(cluster)
    moves = ledger.store.moves.open(cluster)
    parked = [slot.node for slot in slots if slot.state is SpareState.PARKED]
    parked += [move.standby for move in moves if move.standby]
    if not parked:
        raise Declined(f"No spare is parked in {cluster}; {literal('spares')} shows the pool.")
    if work.no_room:
        raise Declined(f"No spare can be kept for {work.label}: {work.no_room}.")
    move = next((each for each in moves if each.work.id == work.id and not each.over), None)
    move = move or ledger.store.moves.add(
        Move(
            cluster=cluster,
            work=revised(work, nodes=()),
            node=parked[0],
            drain_ids=(),
            opened_at=ledger.now,
            dry_run=ledger.site.dry_run,
        )
    )
    if not move.recovery:
        _start_lending(ledger, move)
    elif move.recovery.stage is not RecoveryStage.FOLLOWING:
        raise Declined(f"{work.label} is not free to start yet. {wording.status(move)}")
    assert move.interruption
    consent = move.interruption.consent or Consent(by=ledger.actor.id, at=ledger.now)
    ledger.change_interruption(
        move, spares_asked=move.interruption.spares_asked + 1, consent=consent
    )
    # The job is followed for a while from now, however long it has waited already.
    ledger.store.moves.change(move, left_at=ledger.now)
    text = f"{who(ledger.actor.id)} lends a spare to {move.work.job_title}."
    ledger.tell(move, Event.LEND_REQUESTED, text)
    ledger.touched.add(Place(cluster, move.node))


def _start_lending(ledger: Ledger, move: Move) -> None:
    request = ledger.open_request(move.cluster, Origin.JOB)
    lending = Interruption(
        cause=Cause.LEND,
        stage=RecoveryStage.FOLLOWING,
        since=ledger.now,
        noticed_at=ledger.now,
        at=ledger.now,
        lineage=move.work.id,
    )
    ledger.store.moves.change(move, interruption=lending, request_id=request.id)
    ledger.card_is_ready(request.id)
