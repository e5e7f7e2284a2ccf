"""A slash command as it was typed, and the table of subcommands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bot.core import drains_at, no_open_drain
from bot.drains.rules import Result, require
from bot.fleet import Fleet, Jobs, QueueNotRead, RunningJob, RunNotRead, WaitingJob
from bot.ledger import Ledger
from bot.model import Declined, Drain, Place, Role
from bot.prose import literal, shorten, some
from handlers.slack import many_nodes
from handlers.slack.many_nodes import Act
from handlers.slack.node_words import take_nodes
from handlers.slack.typing_aids import split_word, unwrap
from integrations.slack.blocks import Post


@dataclass(eq=False)
class TooManyNodes(Exception):
    """The command has been read, and is now to be carried out in parts.

    Like `NotRead`, this rolls the command's transaction back, so nothing may be written before it.
    """

    call: "Call"
    places: Sequence[Place]
    act: Act
    reply: Callable[[Result], Post]


@dataclass
class Call:
    """One command. Its words are taken off the front of `rest` as they are read."""

    ledger: Ledger
    fleet: Fleet
    jobs: Jobs
    slash: str
    rest: str
    usage: str = "NODES REASON"
    waiting: WaitingJob | None = None
    """The queued job that the command names, once its scheduler has been asked."""
    running: RunningJob | None = None
    """The same for a job that runs."""
    without_a_drain: Sequence[Place] = ()
    """The nodes that the command has named, and passed over since they have no open drain."""
    role: Role = Role.MEMBER
    """The role that the subcommand needs."""
    may_split: bool = False
    """True if the caller handles `TooManyNodes`."""

    def act_on(self, places: Sequence[Place], act: Act, reply: Callable[[Result], Post]) -> Post:
        if not (self.may_split and len(places) > many_nodes.AT_ONCE):
            return reply(act(self.ledger, places))
        # A part could find that the person has no say in its cluster only after others had acted.
        for cluster in sorted({place.cluster for place in places if self.role > Role.MEMBER}):
            require(self.ledger.actor, self.role, cluster)
        raise TooManyNodes(self, places, act, reply)

    def misuse(self, problem: str) -> Declined:
        """Build an error with the problem and the command's usage, for the caller to raise."""
        return Declined(f"{problem} Usage: {literal(f'{self.slash} {self.usage}')}")

    def word(self, what: str) -> str:
        """Take the next word. `what` names it in the error if it is missing."""
        word, self.rest = split_word(self.rest)
        if not word:
            raise self.misuse(f"Name the {what}.")
        return word

    def places(self) -> list[Place]:
        first, rest = split_word(self.rest, raw=True)
        if first.lower() in ("node", "nodes") and not self.fleet.named_by(first):
            first, rest = split_word(rest, raw=True)
        if not first:
            raise self.misuse("Name the nodes.")
        places, rest = take_nodes(self.fleet, self.jobs, first, rest)
        self.rest = unwrap(rest)
        return places

    def one_place(self) -> Place:
        name = self.word("node")
        try:
            places = self.fleet.select(name, self.jobs, loosely=True)
        except Declined:
            # A node that has been deleted still has its history.
            if not (places := self.ledger.store.log.places_named(name)):
                raise
        self.end()
        if len(places) > 1:
            raise self.misuse(f"Name one node, not {some(['/'.join(place) for place in places])}.")
        return places[0]

    def waiting_job(self) -> WaitingJob:
        job, clusters = self._job()
        if not self.waiting:
            raise QueueNotRead(job, clusters)
        return self.waiting

    def running_job(self) -> RunningJob:
        job, clusters = self._job()
        if not self.running:
            raise RunNotRead(job, clusters)
        return self.running

    def _job(self) -> tuple[str, list[str]]:
        """Take a job's name as the last word. Return it, and the clusters that it may be in."""
        cluster, job = self.fleet.split_cluster(self.word("job"))
        if self.rest or not (job := job.removeprefix("job:")):
            raise self.misuse("Name one job, by its number or its name.")
        return job, [cluster] if cluster else list(self.fleet.nodes)

    def drains(self) -> list[Drain]:
        return drains_at(self.ledger.store, self.drained_places())

    def drained_places(self, *, or_retired: bool = False) -> list[Place]:
        """Take the nodes, and return those with an open drain. Raises Declined if none has one."""
        store, places = self.ledger.store, self.places()
        drained = store.drains.open_places() | (store.retirements.places() if or_retired else set())
        if drained.isdisjoint(places):
            raise no_open_drain(places)
        self.without_a_drain = sorted(set(places) - drained)
        return [place for place in places if place in drained]

    def text(self, what: str = "reason") -> str:
        """Return the rest of the command. `what` names it in the error if it is missing."""
        if not self.rest:
            raise self.misuse(f"A {what} is required: it goes in the log.")
        return self.rest

    def end(self) -> None:
        """Raise Declined if any text is left unread."""
        if self.rest:
            extra = literal(shorten(self.rest, 60))
            raise self.misuse(f"I did not expect {extra}, so nothing was done.")


@dataclass(frozen=True)
class Command:
    usage: str
    purpose: str
    role: Role
    run: Callable[[Call], Post]


class Commands(dict[str, Command]):
    """The subcommands, keyed by the first word of their usage."""

    def add(
        self, usage: str, purpose: str, role: Role = Role.APPROVER
    ) -> Callable[[Callable[[Call], Post]], None]:
        def register(run: Callable[[Call], Post]) -> None:
            self[usage.split()[0]] = Command(usage, purpose, role, run)

        return register
