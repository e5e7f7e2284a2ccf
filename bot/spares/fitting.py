"""Whether the scheduler would start a job on a node. This module changes no state."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from bot.model import Conflict, Node, SiteReservation, Workload
from bot.spares import matching


@dataclass(frozen=True)
class Fit:
    """One job, with what its cluster looks like now."""

    work: Workload
    nodes: Mapping[str, Node]
    reservations: Sequence[SiteReservation]
    now: float
    has_relapsed: Callable[[str], bool] = lambda name: False
    is_just_back: Callable[[str], bool] = lambda name: False
    standbys: Collection[str] = ()

    def why_not(self, node: Node, replaced: Node | None = None) -> str:
        """Return why the job cannot run on the node, as a predicate; empty if it can.

        `replaced` is the job's node whose place it would take, if there is one.
        """
        pools = set(self.work.pool.split(",")) - {""}
        if pools and pools.isdisjoint(node.pools):
            return f"is not in {self.work.pool}"
        if replaced and not matching.can_replace(node, replaced):
            return "is of another kind"
        if node.name in self.work.needs.excluded:
            return "is excluded by the job"
        if refusal := self._refusal_by(node):
            return refusal
        if holder := next((r for r in self._others({node.name}) if r.starts_at <= self.now), None):
            return f"is in the reservation {holder.name}"
        if replaced and not self._is_connected(node):
            return f"is in another part of the network ({node.island or 'none'})"
        return self._unmet_label(node, replaced) or self._too_small(node, replaced)

    def best(self, nodes: Iterable[Node], replaced: Node) -> Node | None:
        """Return the node on which the job would start soonest in place of `replaced`.

        A spare that has relapsed is likely to fail again, so it comes after any that can start.
        One that is just back from a fault is a smaller risk, which outweighs only the rack.
        """

        def delay(node: Node) -> tuple[bool, ...]:
            return (
                bool(self.conflict({node.name}, self.now)),
                node.out and self.has_relapsed(node.name),
                node.island != replaced.island,
                node.is_asleep,
                node.name not in self.standbys,
                node.out and self.is_just_back(node.name),
            )

        by_delay = defaultdict(list)
        for node in nodes:
            if not self.why_not(node, replaced):
                by_delay[delay(node)].append(node)
        return matching.best(by_delay[min(by_delay)], replaced) if by_delay else None

    def conflict(self, names: Collection[str], start: float) -> Conflict | None:
        """Return the first reservation of these nodes that a whole run from `start` would meet."""
        end = start + (self.work.time_limit or math.inf)
        # A job's own reservation may lie within a larger one that has begun.
        earliest = self.now if self.work.needs.reservation else -math.inf
        met = (each for each in self._others(names) if earliest < each.starts_at < end)
        if first := min(met, key=lambda each: each.starts_at, default=None):
            return Conflict(name=first.name, starts_at=first.starts_at, ends_at=first.ends_at)
        return None

    @property
    def own_nodes(self) -> frozenset[str] | None:
        """The nodes of the job's own reservation; None if it has none."""
        if not (name := self.work.needs.reservation):
            return None
        return next((each.nodes for each in self.reservations if each.name == name), frozenset())

    @property
    def strays(self) -> set[str]:
        """The nodes that the job runs on, and that have left its own reservation since it began."""
        return set() if self.own_nodes is None else set(self.work.nodes) - self.own_nodes

    def _others(self, names: Collection[str]) -> list[SiteReservation]:
        return [
            each
            for each in self.reservations
            if each.name != self.work.needs.reservation and each.ends_at > self.now
            if not each.nodes.isdisjoint(names)
        ]

    def _refusal_by(self, node: Node) -> str:
        """What the node itself holds against the job: its ill health, or a taint."""
        patterns = self.work.needs.tolerates
        barring = (t for t in node.taints if not any(each.matches(t) for each in patterns))
        ailments = matching.ailments_of(node, self.nodes)
        return next(chain(ailments, (f"has the taint {taint}" for taint in barring)), "")

    def _is_connected(self, node: Node) -> bool:
        names = self.work.nodes
        islands = (self.nodes[name].island for name in names if name in self.nodes)
        return len(names) < 2 or node.island in islands

    def _unmet_label(self, node: Node, replaced: Node | None) -> str:
        needs = self.work.needs
        if rule := next((rule for rule in needs.labels if not rule.holds_for(node.labels)), None):
            return f"does not meet {rule.text}"
        had = set(needs.labels_to_keep).intersection(replaced.labels if replaced else ())
        lacking = sorted(had.difference(node.labels))
        return f"lacks {', '.join(lacking)}" if lacking else ""

    def _too_small(self, node: Node, replaced: Node | None) -> str:
        has, had = dict(node.resources), dict(replaced.resources) if replaced else None
        for name, amount in self.work.needs.resources.items():
            # The job ran on the old node, so it cannot need more than that has.
            if has.get(name, 0) < (amount if had is None else min(amount, had.get(name, 0))):
                return f"has too little {name}"
        return ""
