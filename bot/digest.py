"""The daily digest: when one is due, and what it covers."""

from dataclasses import dataclass
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from bot.ledger import Ledger
from bot.lifecycle import State
from bot.model import Channel, Drain, Entry, Letter
from bot.store import Store
from bot.units import DAY

_SENT = "digest"
_WENT_OUT = (State.CORDONED, State.DRAINING, State.ADOPTED)
_CAME_BACK = (State.RETURNED, State.CANCELLED, State.LIFTED)


def queue_if_due(ledger: Ledger, at: time, zone: ZoneInfo) -> None:
    """At most one for each local day; one that was missed is made up once."""
    last = ledger.store.bookmark(_SENT)
    if last is None:
        # A first start has no past to report.
        ledger.store.set_bookmark(_SENT, ledger.now)
    elif last < _latest(at, zone, ledger.now):
        ledger.store.set_bookmark(_SENT, ledger.now)
        ledger.post(Letter(channel=Channel.DIGEST, since=last, created_at=ledger.now))


def _latest(at: time, zone: ZoneInfo, now: float) -> float:
    """The last moment at which a digest fell due. Of an hour that comes twice, the first counts."""
    today = datetime.fromtimestamp(now, zone).date()
    moments = (datetime.combine(today - timedelta(days), at, zone).timestamp() for days in range(3))
    return next(moment for moment in moments if moment <= now)


@dataclass(frozen=True)
class Digest:
    since: float
    taken_out: list[Entry]
    put_back: list[Entry]
    still_out: list[Drain]
    unanswered: list[Drain]


def compile_digest(store: Store, until: float, since: float | None = None) -> Digest:
    since = until - DAY if since is None else since
    entries = store.log.between(since, until + 1)
    first_out = {entry.drain_id: entry for entry in reversed(entries) if entry.event in _WENT_OUT}
    open_drains = store.drains.open()
    return Digest(
        since=since,
        taken_out=sorted(first_out.values(), key=lambda entry: entry.id),
        put_back=[
            entry
            for entry in entries
            if entry.event in _CAME_BACK
            and entry.drain_id
            and store.drains[entry.drain_id].out_since
        ],
        still_out=[d for d in open_drains if d.state not in (State.PROPOSED, State.QUEUED)],
        unanswered=[d for d in open_drains if d.state is State.PROPOSED],
    )
