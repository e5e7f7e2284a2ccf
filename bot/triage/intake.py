"""Store reports as incidents, whatever their order and however often they are repeated."""

from collections.abc import Iterable

from bot.ledger import Ledger
from bot.model import Outcome, Signal


def receive(ledger: Ledger, reports: Iterable[Signal]) -> None:
    for report in reports:
        if report.resolved_at is None:
            _fire(ledger, report)
        else:
            _resolve(ledger, report)


def _fire(ledger: Ledger, report: Signal) -> None:
    signals = ledger.store.signals
    known = signals.incident(report.series, report.started_at)
    if known is None:
        signals.add(report)
    elif known.outcome is Outcome.SET_ASIDE:
        signals.change(known, pending=True, outcome=None, drain_id=None)
    elif known.outcome is Outcome.UNMATCHED:
        # Its node may have joined the cluster since.
        signals.change(known, pending=True)


def _resolve(ledger: Ledger, report: Signal) -> None:
    signals = ledger.store.signals
    firing = signals.firing(report.series, report.started_at)
    for signal in firing:
        pending = signal.pending or signal.outcome is Outcome.FAULT
        signals.change(signal, resolved_at=report.resolved_at, pending=pending)
    if not firing and not signals.incident(report.series, report.started_at):
        # Kept, since the report that it fired may still be on its way.
        signals.add(report.model_copy(update={"pending": False, "outcome": Outcome.SET_ASIDE}))
