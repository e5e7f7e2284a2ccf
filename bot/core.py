"""The bot's parts, put together."""

from collections.abc import Mapping, Sequence
from functools import partial

from bot import dry_run
from bot.config import Site
from bot.drains import closing
from bot.fleet import (
    Fleet,
    JobNotRead,
    Jobs,
    NotRead,
    QueueNotRead,
    RunningJob,
    RunNotRead,
    WaitingJob,
)
from bot.ledger import Transactions
from bot.model import Declined, Drain, Place, Signal, Subject, SubjectKind
from bot.passes import setbacks
from bot.ports import Clock, Scheduler, SchedulerError, Tools, restarts_jobs
from bot.prose import literal, shorten, some
from bot.reconciler import Reconciler
from bot.store import Store
from bot.triage import intake
from bot.triage.loop import TriageLoop
from bot.worker import Worker, is_a_bug


class Bot:
    def __init__(
        self,
        site: Site,
        store: Store,
        schedulers: Mapping[str, Scheduler],
        tools: Tools,
        clock: Clock,
    ) -> None:
        self.site, self.store, self.clock = site, store, clock
        self.transactions = Transactions(store, site, clock)
        with self.transactions.open() as ledger:
            closing.forget_removed_clusters(ledger)
            dry_run.switch_mode(ledger)
            # A reservation is named after its move, and may have outlived a restore.
            store.moves.skip_past(int(ledger.now))
        self.fleet = Fleet(site.clusters, store.drains.open(), clock)
        self.triage = TriageLoop(self.transactions, self.fleet, schedulers)
        self.reconcilers = {
            name: Reconciler(
                name,
                dry_run.pretending(real, store.drains.open(name)) if site.dry_run else real,
                tools,
                self.transactions,
                self.fleet,
            )
            for name, real in schedulers.items()
        }

    def report_failure(self, task: str, error: Exception) -> None:
        """Tell on-call of a bug in a whole worker. Damage shows in /readyz and the metrics."""
        self.store.note_if_damaged(error)
        if is_a_bug(error):
            setbacks.report(self.transactions, {Subject(SubjectKind.TASK, "", task): error})

    @property
    def workers(self) -> list[Worker]:
        return [*self.reconcilers.values(), self.triage]

    def receive(self, reports: Sequence[Signal]) -> int:
        """Store the reports and wake triage. Once this returns, a crash cannot lose them.

        Returns how many could not be stored. On-call is told of those, and they must be sent again.
        """
        failed = setbacks.contained(self.transactions, partial(intake.receive, reports=reports))
        self.triage.wake()
        return failed

    def look_at_everything(self) -> None:
        self.triage.wake()
        for reconciler in self.reconcilers.values():
            reconciler.look_at_everything()

    async def find_job(self, wanted: JobNotRead) -> Jobs:
        """Ask the schedulers which nodes a job runs on, so that `Fleet.select` can be retried."""
        if self.fleet.unread.issuperset(wanted.clusters):
            raise NotRead
        places, errors = [], []
        for cluster in wanted.clusters:
            try:
                names = await self.reconcilers[cluster].scheduler.nodes_of(wanted.job)
            except SchedulerError as error:
                errors.append(f"Cannot look for the job in {literal(cluster)}: {error}")
            else:
                places += [
                    Place(cluster, name) for name in names if name in self.fleet.nodes[cluster]
                ]
        if errors and not places:
            raise Declined(" ".join(errors))
        return {wanted.job: places}

    async def find_running_job(self, wanted: RunNotRead) -> RunningJob:
        """Ask the schedulers for a job that runs. Raises Declined unless just one has it."""
        job, name = wanted.job, literal(shorten(wanted.job, 60))
        places = (await self.find_job(JobNotRead(job, wanted.clusters)))[job]
        if len(clusters := sorted({place.cluster for place in places})) > 1:
            choices = " or ".join(literal(f"{cluster}/{job}") for cluster in clusters)
            raise Declined(f"{name} is ambiguous. Say {choices}.")
        if not places:
            raise Declined(f"No job {name} is running. Check its number or name.")
        cluster, node = places[0]
        try:
            works = await self.reconcilers[cluster].read_work(node)
        except SchedulerError as error:
            raise Declined(f"Cannot look for the job in {literal(cluster)}: {error}") from None
        for work in works:
            is_of_gang = work.gang and work.name == job.rpartition("/")[2]
            if is_of_gang or job in (work.id, work.name):
                return RunningJob(cluster, work)
        raise Declined(f"{name} is not one running job. Name just one, such as an array's task.")

    async def find_waiting_job(self, wanted: QueueNotRead) -> WaitingJob:
        """Ask the schedulers for a job in their queue. Raises Declined unless just one has it."""
        if self.fleet.unread.issuperset(wanted.clusters):
            raise NotRead
        found, misses = [], []
        for cluster in wanted.clusters:
            try:
                found.append(await self._waiting_in(cluster, wanted.job))
            except Declined as miss:
                misses.append(str(miss))
            except SchedulerError as error:
                # The job may be this cluster's, so another's with the same ID must not be taken.
                raise Declined(f"Cannot look for the job in {literal(cluster)}: {error}") from None
        if len(found) > 1:
            choices = " or ".join(literal(f"{each.cluster}/{wanted.job}") for each in found)
            raise Declined(f"{literal(wanted.job)} is ambiguous. Say {choices}.")
        if not found:
            raise Declined(" ".join(misses))
        return found[0]

    async def _waiting_in(self, cluster: str, job: str) -> WaitingJob:
        scheduler, name = self.reconcilers[cluster].scheduler, literal(shorten(job, 60))
        if not restarts_jobs(scheduler):
            raise Declined(
                f"Only a Slurm job can be lent a spare: {literal(cluster)} cannot reserve a node "
                "for a job that waits."
            )
        if work := await scheduler.waiting_job(job):
            return WaitingJob(cluster, work)
        if await scheduler.nodes_of(job):
            raise Declined(f"Job {name} is running in {literal(cluster)}, so it needs no spare.")
        raise Declined(f"No job {name} waits in the queue of {literal(cluster)}. Check its number.")

    async def close(self) -> None:
        for worker in self.workers:
            await worker.close()


def drains_at(store: Store, places: Sequence[Place]) -> list[Drain]:
    """Return the open drains on these nodes. Raises Declined if there is none."""
    drains = [drain for place in places if (drain := store.drains.open_at(place))]
    if not drains:
        raise no_open_drain(places)
    return drains


def no_open_drain(places: Sequence[Place]) -> Declined:
    return Declined(f"There is no open drain on {some([literal(p.node) for p in places])}.")
