"""Store reports as incidents, whatever their order and however often they are repeated."""

from collections.abc import Iterable

from bot.ledger import Ledger
from bot.model import Outcome, Signal
from bot.prose import count, literal


def receive(ledger: Ledger, reports: Iterable[Signal]) -> None:
    for report in reports:
        if report.resolved_at is None:
            _fire(ledger, report)
        else:
            _resolve(ledger, report)


def _fire(ledger: Ledger, report: Signal) -> None:
    signals = ledger.store.signals
    if report.line:
        if not signals.has_series(report.series):
            signals.add(report)
        return
    known = signals.incident(report.series, report.started_at)
    if known is None:
        signals.add(report)
    elif known.outcome is Outcome.STALE:
        # What made it look like an echo may not have held.
        signals.change(known, pending=True, outcome=None)
    elif known.outcome in (Outcome.SET_ASIDE, Outcome.IGNORED):
        signals.change(
            known, pending=True, outcome=None, drain_id=None, received_at=report.received_at
        )
    elif known.outcome is Outcome.UNMATCHED:
        # Its node may have joined the cluster since.
        signals.change(known, pending=True)


def _resolve(ledger: Ledger, report: Signal) -> None:
    signals = ledger.store.signals
    firing = signals.firing(report.series, report.started_at)
    for signal in firing:
        pending = signal.pending or signal.outcome in (Outcome.FAULT, Outcome.HELD)
        signals.change(signal, resolved_at=report.resolved_at, pending=pending)
    if not firing and not signals.incident(report.series, report.started_at):
        # Kept, since the report that it fired may still be on its way.
        signals.add(report.model_copy(update={"pending": False, "outcome": Outcome.SET_ASIDE}))


def note_truncation(ledger: Ledger, left_out: int) -> None:
    if ledger.is_first_today("truncated"):
        text = (
            f"The sender left {count(left_out, 'alert')} out of a webhook, so a faulty node may "
            f"have no card. Set {literal('max_alerts')} to 0 in its receiver."
        )
        ledger.announce("unmatched", text)
