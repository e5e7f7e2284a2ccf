"""The worker for triage and timers, which go on while a scheduler is down."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import starmap

from bot.drains import timers
from bot.fleet import Fleet
from bot.ledger import Ledger, Transactions
from bot.model import Signal, Subject, SubjectKind
from bot.passes import setbacks
from bot.ports import Scheduler, SchedulerError
from bot.triage import clock, storms
from bot.triage.sorting import Sorter
from bot.worker import NEVER, Worker

# A batch is small enough that a click never waits long behind a flood of alerts.
BATCH = 100
YIELD_FOR, MOST_YIELDS = 0.005, 25
RECHECK_UNREAD, RECHECK_SET_ASIDE = 1.0, 60.0
LOOKUP_TIMEOUT = 5.0
TIMERS = (clock.rewind, timers.expire, timers.escalate, timers.forget_old_signals, storms.remind)


class TriageLoop(Worker):
    def __init__(
        self, books: Transactions, fleet: Fleet, schedulers: Mapping[str, Scheduler]
    ) -> None:
        super().__init__(books.clock)
        self._transactions, self._fleet, self._schedulers = books, fleet, schedulers
        self._sorted_to = 0
        self._signals_waiting = False
        books.listeners.append(self._notice)

    async def step(self) -> float:
        signals, sorter, releasing = setbacks.contained(self._transactions, self._sort)
        self._signals_waiting |= sorter.waiting or bool(sorter.unknown_names)
        if sorter.unknown_names and not self.tasks:
            self.spawn(self._ask_about(sorter.unknown_names))
        if len(signals) == BATCH:
            self._sorted_to = signals[-1].id
            return await self._yield_between_batches()
        recheck = self.clock() + RECHECK_UNREAD if self._signals_waiting else NEVER
        if self._sorted_to:
            # Older signals may have become pending again behind the cursor.
            recheck = min(recheck, self.clock() + RECHECK_UNREAD)
        if self._fleet.unread and self._holds_faults():
            recheck = min(recheck, self.clock() + RECHECK_UNREAD)
        self._sorted_to, self._signals_waiting = 0, False
        if releasing:
            return await self._yield_between_batches()
        return min(recheck, setbacks.contained(self._transactions, _run_timers), self._recheck())

    @property
    def task(self) -> str:
        return "the sorting of alerts"

    def _sort(self, ledger: Ledger) -> tuple[Sequence[Signal], Sorter, bool]:
        signals = ledger.store.signals.pending(self._sorted_to, BATCH)
        sorter = Sorter(ledger, self._fleet)
        sorter.sort(signals)
        return signals, sorter, storms.release(ledger, self._fleet)

    def _recheck(self) -> float:
        """Return when to try again what is set aside."""
        now = self.clock()
        return now + RECHECK_SET_ASIDE if self._transactions.store.setbacks.current(now) else NEVER

    async def _yield_between_batches(self) -> float:
        """Yield to other tasks between batches, and return 0 so that the next step is due at once.

        Handling a click takes many turns of the event loop. Incoming alerts also go first, since an
        alert that is not yet stored is at more risk than one that is not yet sorted. They get at
        most `MOST_YIELDS` turns, so that a flood that never ends cannot stop the sorting.
        """
        for _ in range(MOST_YIELDS):
            self._woken.clear()
            await asyncio.sleep(YIELD_FOR)
            if not self._woken.is_set():
                break
        return 0

    def _holds_faults(self) -> bool:
        """True if a storm holds faults in a cluster that has not been read yet.

        If the storm ended just before a restart, its faults are released once the cluster is read.
        """
        return any(
            self._transactions.store.signals.held_nodes(name, 1) for name in self._fleet.unread
        )

    async def _ask_about(self, names: set[str]) -> None:
        found: dict[str, Mapping[str, str]] = {}

        async def ask(cluster: str, scheduler: Scheduler) -> None:
            with suppress(SchedulerError, TimeoutError):
                async with asyncio.timeout(LOOKUP_TIMEOUT):
                    found[cluster] = await scheduler.hosts_of(names)

        unread = set(self._fleet.unread)
        answering = (each for each in self._schedulers.items() if each[0] not in unread)
        await asyncio.gather(*starmap(ask, answering))
        if unread == self._fleet.unread:
            self._fleet.learn_agents(names, found)
        self.wake()

    def _notice(self, ledger: Ledger) -> None:
        if ledger.touched:
            self.wake()


def _run_timers(ledger: Ledger) -> float:
    """Return when the next timer is due."""
    named = {Subject(SubjectKind.TASK, "", f"the timer {each.__name__}"): each for each in TIMERS}
    return min(ledger.each(named, lambda subject: named[subject](ledger)), default=NEVER)
