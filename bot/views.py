"""All that a card shows, gathered from the store. Drawing it needs nothing else."""

from dataclasses import dataclass
from functools import cached_property

from bot import cost
from bot.config import ClusterSettings
from bot.ledger import Books
from bot.model import Drain, Pause, Plan, Request, Shown, Standing, Workload
from bot.units import DAY

RECENT = 30 * DAY


@dataclass(frozen=True)
class CardView:
    request: Request
    drains: list[Drain]
    settings: ClusterSettings
    standing: Standing
    pause: Pause | None
    times_out: int
    """How often the card's one node has been out lately, this drain aside."""
    now: float

    @cached_property
    def open(self) -> list[Drain]:
        return [drain for drain in self.drains if drain.state.is_open]

    @cached_property
    def shown(self) -> Shown:
        return Shown(request=self.request.id, revision=self.request.revision, at=int(self.now))

    @cached_property
    def recommended(self) -> Plan:
        return cost.recommend(self.open, self.settings.policy, self.now)

    @cached_property
    def work(self) -> list[tuple[Workload, Drain]]:
        """Each workload once, however many of the nodes it is on; the largest first."""
        found = {work.key: (work, drain) for drain in self.open for work in drain.workloads}
        return sorted(
            found.values(), key=lambda pair: (not pair[0].protected, -cost.gpus_of(*pair))
        )


def card_view(books: Books, request_id: int) -> CardView:
    store, now = books.store, books.clock()
    request, drains = store.requests[request_id], store.drains.of_request(request_id)
    earlier = store.drains.at(drains[0].place, now - RECENT) if len(drains) == 1 else []
    return CardView(
        request=request,
        drains=drains,
        settings=books.site.clusters.get(request.cluster, ClusterSettings()),
        standing=store.standings.of(request.cluster),
        pause=store.pauses.current(),
        times_out=sum(
            1
            for drain in earlier
            if drain.out_since and drain.id < drains[0].id and drain.identity == drains[0].identity
        ),
        now=now,
    )
