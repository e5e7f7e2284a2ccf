"""The worker for everything that needs no scheduler, and so goes on while one is down."""

from bot import reminders
from bot.fleet import Fleet
from bot.ledger import Books, Ledger
from bot.triage.sorting import Sorter
from bot.worker import NEVER, Worker

# Small enough that a click never waits long behind a flood of alerts.
BATCH = 200
RECHECK_UNREAD = 1.0


class Clerk(Worker):
    def __init__(self, books: Books, fleet: Fleet) -> None:
        super().__init__(books.clock)
        self._books, self._fleet = books, fleet
        self._sorted_to = 0
        self._some_wait = False
        books.listeners.append(self._notice)

    async def step(self) -> float:
        with self._books.open() as ledger:
            signals = ledger.store.signals.pending(self._sorted_to, BATCH)
            sorter = Sorter(ledger, self._fleet)
            sorter.sort(signals)
        self._some_wait |= sorter.waiting
        if len(signals) == BATCH:
            self._sorted_to = signals[-1].id
            return 0
        recheck = self.clock() + RECHECK_UNREAD if self._some_wait else NEVER
        if self._sorted_to:
            # Older signals may have become pending again behind the cursor.
            recheck = min(recheck, self.clock() + RECHECK_UNREAD)
        self._sorted_to, self._some_wait = 0, False
        with self._books.open() as ledger:
            return min(recheck, reminders.expire(ledger), reminders.escalate(ledger))

    def _notice(self, ledger: Ledger) -> None:
        if ledger.touched:
            self.wake()
