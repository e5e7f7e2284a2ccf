"""Work out where each job on a card would run next, so that the card can say so beforehand."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from bot.drains import cost
from bot.lifecycle import State
from bot.model import Drain, NextRun, Node, SeenWork, Severity, SpareState, Way, Workload, revised
from bot.passes.context import PassContext
from bot.prose import some
from bot.spares import slots
from bot.spares.fitting import Fit

_CAN_BE_MOVED = (State.PROPOSED, State.QUEUED, State.CORDONED, State.DRAINING, State.ADOPTED)


def update(ctx: PassContext) -> None:
    """Store each job's `NextRun` with its drains.

    A spare counts for one approved move only. Until then, several cards may show the same one.
    """
    cards = defaultdict(list)
    for drain in sorted((d for d in ctx.drains if d.work), key=lambda d: -d.severity.rank):
        if drain.state in _CAN_BE_MOVED and drain.node not in ctx.set_aside:
            cards[drain.request_id].append(drain)
    free, claimed = FreeNodes(ctx), set[str]()

    def plan(ctx: PassContext, first: Drain) -> None:
        drains = cards[first.request_id]
        if _moves_now(drains):
            _CardPlanner(ctx, drains, free, claimed).store()
        elif any(map(ctx.fully_read, drains)):
            _CardPlanner(ctx, drains, free, set(claimed)).store()

    in_order = sorted(cards.values(), key=lambda drains: not _moves_now(drains))
    ctx.each([drains[0] for drains in in_order], plan)


def _moves_now(drains: Sequence[Drain]) -> bool:
    return any(d.moves_work and d.plan and d.plan.way is not Way.FINISH for d in drains)


def _is_no_worse(found: NextRun, before: NextRun) -> bool:
    return found.conflict in (None, before.conflict) and bool(before.no_place or not found.no_place)


def _time_to_wake(nodes: Iterable[Node]) -> float:
    return max((node.wakes_in or 0 for node in nodes), default=0)


def unusable_nodes(ctx: PassContext, work: Workload) -> set[str]:
    """The job's nodes that its next run has to do without."""
    return _bad_nodes(ctx, work) | lost_without_a_drain(ctx, work)


def lost_without_a_drain(ctx: PassContext, work: Workload) -> set[str]:
    """The job's nodes that are retired or in the pool, and so have no drain to ask for a spare.

    A bad node may be mended or retired while its job waits, and a job may land on a node just as
    that is parked. A spare that an earlier move has opened for the job is the job's own. A job
    with only part of a node needs no whole spare.
    """
    move = ctx.unfinished_move(work)
    spares = move.spares if move else ()
    opened = (SpareState.OPENING, SpareState.LENT)
    pooled = (s for s in ctx.spare_slots if s.state not in opened or s.node in spares)
    closed = {slot.node for slot in pooled} | ctx.retired
    drains = {name: ctx.drain_on(name) for name in closed.intersection(work.nodes)}
    lost = {name for name, drain in drains.items() if not drain or drain.ending}
    return lost if lost and has_whole_nodes(ctx, work) else set()


def _bad_nodes(ctx: PassContext, work: Workload) -> set[str]:
    """The job's nodes that are being drained. A critical proposal is enough for that."""
    drains = filter(None, map(ctx.drain_on, work.nodes))
    return {
        drain.node
        for drain in drains
        if drain.state is not State.PROPOSED or drain.severity is Severity.CRITICAL
        if not drain.ending
    }


def has_whole_nodes(ctx: PassContext, work: Workload) -> bool:
    """False if the job has only some of its nodes' GPUs. A reservation takes whole nodes."""
    total = sum(ctx.nodes[name].gpus for name in work.nodes if name in ctx.nodes)
    return work.gpus is None or work.gpus >= total


class FreeNodes:
    """The available spares and the idle nodes. Each list is made once, and only if it is needed."""

    def __init__(self, ctx: PassContext) -> None:
        self._ctx = ctx

    @cached_property
    def spares(self) -> list[Node]:
        return slots.available(self._ctx)

    def idle_for(self, fit: Fit, like: Node) -> list[Node]:
        """The idle nodes that have these GPUs, and that no reservation keeps from the job.

        Those that are reserved for it come first, and those that are powered off last.
        """
        own, kept = fit.own_nodes, self._kept_for(fit.work)
        idle = [n for n in kept if (n.gpu_model, n.gpus) == (like.gpu_model, like.gpus)]
        idle = idle + self._idle[like.gpu_model, like.gpus]
        return idle if own is None else [node for node in idle if node.name in own]

    def _kept_for(self, work: Workload) -> list[Node]:
        move = self._ctx.unfinished_move(work)
        found = map(self._ctx.nodes.get, move.idle_nodes if move else ())
        return [node for node in found if node and self._is_idle(node)]

    def _is_idle(self, node: Node) -> bool:
        return node.can_take_work and not (node.out or self._ctx.drain_on(node.name))

    def stand_ins(self, fit: Fit, bad: Collection[str]) -> tuple[str, ...]:
        """An idle node for each of the job's bad ones, or none if there are too few."""
        found: list[str] = []
        for old in (fit.nodes.get(name, Node("")) for name in sorted(bad)):
            idle = self.idle_for(fit, old)
            usable = (
                n for n in idle if not n.is_asleep and n.name not in (*found, *fit.work.nodes)
            )
            if not (node := fit.best(usable, old)):
                return ()
            found.append(node.name)
        return tuple(found)

    @cached_property
    def _idle(self) -> dict[tuple[str, int], list[Node]]:
        ctx, idle = self._ctx, defaultdict(list)
        spoken_for = {name for move in ctx.open_moves if move.room for name in move.room.nodes}
        spoken_for |= {name for move in ctx.open_moves for name in move.idle_nodes}
        spoken_for |= {drain.node for drain in ctx.drains} | {s.node for s in ctx.spare_slots}
        for node in ctx.nodes.values():
            if node.can_take_work and not (node.out or node.name in spoken_for):
                idle[node.gpu_model, node.gpus].append(node)
        for nodes in idle.values():
            nodes.sort(key=lambda node: node.is_asleep)
        return idle


class _CardPlanner:
    """Finds nodes for the jobs of one card. `taken` gains the name of each node that it uses."""

    def __init__(
        self, ctx: PassContext, drains: Sequence[Drain], free: FreeNodes, taken: set[str]
    ) -> None:
        self._ctx, self._drains, self._free, self._taken = ctx, drains, free, taken
        self._on_card = {drain.node for drain in drains}
        self._new_nodes: dict[str, Node] = {}
        """The node that takes the place of each bad one. Jobs that shared the old one share it."""
        self._next_runs: dict[str, NextRun] = {}

    def store(self) -> None:
        for drain in self._drains:
            work = tuple(self._with_next_run(drain, seen) for seen in drain.work or ())
            self._ctx.ledger.change(drain, work=work)

    def _with_next_run(self, drain: Drain, seen: SeenWork) -> SeenWork:
        work = seen.work
        if work.protected or work.replaceable or work.stopping:
            return seen
        if work.job not in self._next_runs:
            self._next_runs[work.job] = self._plan(work)
        found, before = self._next_runs[work.job], seen.next_run
        if self._needs_consent(work, found):
            since = before.warned_at if before and _is_no_worse(found, before) else None
            found = revised(found, warned_at=since or self._ctx.ledger.revision(drain.request_id))
        return seen if found == before else revised(seen, next_run=found)

    def _needs_consent(self, work: Workload, found: NextRun) -> bool:
        """True if a move would hold the job up. Where there are no spares, a queue is usual."""
        ctx = self._ctx
        if found.no_place and len(ctx.spare_slots) and has_whole_nodes(ctx, work):
            return True
        if not (conflict := found.conflict):
            return False
        fits = cost.time_that_fits(work, conflict, ctx.policy, ctx.now)
        return not (fits and cost.still_finishes(work, conflict, ctx.now))

    def _plan(self, work: Workload) -> NextRun:
        ctx, fit = self._ctx, slots.fit_of(self._ctx, work)
        bad = unusable_nodes(ctx, work) | self._on_card.intersection(work.nodes)
        found, lacking = self._new_nodes_for(fit, bad)
        start = ctx.now + ctx.policy.checkpoint_time
        kept = set(work.nodes).difference(bad, fit.strays)
        conflict = fit.conflict(kept | {node.name for node in found}, start)
        spares = list(filter(self._is_spare, found))
        idle = [node for node in found if node not in spares]
        like = ctx.nodes.get(min(bad, default=""), Node(""))
        if (lacking or conflict) and (whole := self._elsewhere(fit, like, idle, start)):
            idle, lacking, conflict = whole, [], None
        return NextRun(
            spares=tuple(node.name for node in spares),
            wakes_in=_time_to_wake(spares),
            idle_nodes=tuple(sorted(node.name for node in idle)),
            boots_in=_time_to_wake(idle),
            no_place=self._why_no_place(fit, lacking) if lacking else "",
            conflict=conflict,
        )

    def _new_nodes_for(self, fit: Fit, bad: set[str]) -> tuple[list[Node], list[Node]]:
        """Return the nodes that the job gains, and those of its own that nothing can replace."""
        found, lacking = [], []
        # Another card for the same job has the same claim to the nodes that are kept for it.
        if move := self._ctx.unfinished_move(fit.work):
            self._taken.difference_update(move.idle_nodes)
        # No spare is given for a healthy node, so the strays have the first pick of the idle ones.
        # A node that is parked under the job has the last, since it can be its own spare.
        parked = {name for name in bad if self._is_parked_under(fit.work, name)}
        for name in (*sorted(fit.strays - bad), *sorted(bad - parked), *sorted(parked)):
            old = self._ctx.nodes.get(name, Node(name))
            if node := self._replace(fit, old) if name in bad else self._take_idle(fit, old):
                found.append(node)
            elif name not in parked:
                lacking.append(old)
        return found, lacking

    def _is_parked_under(self, work: Workload, name: str) -> bool:
        """True for a spare that can be lent to the job as soon as the job has left it."""
        ctx, node = self._ctx, self._ctx.nodes.get(name)
        return bool(
            node and slots.can_borrow(work) and not ctx.drain_on(name) and self._is_spare(node)
        )

    def _is_spare(self, node: Node) -> bool:
        ctx = self._ctx
        return ctx.is_parked(node) or any(slot.node == node.name for slot in ctx.spare_slots)

    def _replace(self, fit: Fit, old: Node) -> Node | None:
        """Return the node that takes the old one's place, in the order in which a move looks."""
        shared = self._new_nodes.get(old.name) or slots.promised_for(self._ctx, old.name)
        if shared and not fit.why_not(shared, old):
            return shared
        # A drain is given one spare only.
        spares = [] if shared else self._spares_for(fit.work, old)
        has_own_nodes = fit.own_nodes is not None
        node = (has_own_nodes and self._idle_node(fit, old)) or fit.best(self._untaken(spares), old)
        if node := node or self._idle_node(fit, old):
            self._taken.add(node.name)
            self._new_nodes.setdefault(old.name, node)
        return node

    def _spares_for(self, work: Workload, old: Node) -> list[Node]:
        ctx, move = self._ctx, self._ctx.unfinished_move(work)
        untried = slots.untried(ctx, work, self._free.spares)
        if ctx.drain_on(old.name):
            return untried
        lent = filter(None, map(ctx.nodes.get, slots.lent_to(ctx, move) if move else ()))
        return [*lent, *untried] if slots.can_borrow(work) else []

    def _take_idle(self, fit: Fit, old: Node) -> Node | None:
        if node := self._idle_node(fit, old):
            self._taken.add(node.name)
        return node

    def _idle_node(self, fit: Fit, old: Node) -> Node | None:
        idle = self._untaken(self._free.idle_for(fit, old))
        usable = (n for n in idle if n.name not in fit.work.nodes and not fit.why_not(n, old))
        return next(usable, None)

    def _untaken(self, nodes: Iterable[Node]) -> Iterable[Node]:
        return (node for node in nodes if node.name not in self._taken)

    def _elsewhere(self, fit: Fit, old: Node, own: Sequence[Node], start: float) -> list[Node]:
        """Idle nodes for the whole job in one part of the network, if there are enough.

        `own` has those that were taken for this job already.
        """
        idle, size = self._free.idle_for(fit, old), len(fit.work.nodes)
        islands = defaultdict(list)
        for node in (*own, *self._untaken(idle)) if len(idle) >= size else ():
            if not (fit.why_not(node) or fit.conflict({node.name}, start)):
                islands[node.island].append(node)
        found = next((nodes[:size] for nodes in islands.values() if len(nodes) >= size), [])
        self._taken.update(node.name for node in found)
        return found

    def _why_no_place(self, fit: Fit, lacking: Sequence[Node]) -> str:
        ctx = self._ctx
        reasons = slots.passed_over(ctx, fit.work) | {
            node.name: why for node in self._free.spares if (why := fit.why_not(node, lacking[0]))
        }
        what = "spare or idle node" if len(ctx.spare_slots) else "idle node"
        text = f"no {what} can take the place of {some([node.name for node in lacking])}"
        details = [f"spare {name} {why}" for name, why in reasons.items()]
        return f"{text} ({some(details, 2, '; ')})" if details else text
