"""The queries on most tables, with one class for each table."""

import json
from collections.abc import Iterator, Sequence

from bot.lifecycle import State
from bot.model import (
    PATROL,
    POOL,
    ROUTINE,
    Actor,
    ClusterStatus,
    Drain,
    Hold,
    LogEntry,
    MessageKind,
    Move,
    Mute,
    Origin,
    OutboxMessage,
    Pause,
    Person,
    Place,
    Request,
    Retirement,
    Roll,
    Setback,
    Severity,
    SpareSlot,
    Swap,
)
from bot.store.table import Table
from bot.units import MINUTE

Outing = tuple[str, str, float, bool]
"""A node that went out: its cluster, its name, when, and whether it was for a fault."""
_UNDER_WAY = {
    "drains": "closed_at",
    "moves": "closed_at",
    "rolls": "closed_at",
    "storms": "ended_at",
}


class Requests(Table[Request]):
    def with_card(self, card_id: str) -> Request | None:
        return self._one("card_id = ? AND card_id != ''", card_id)

    def latest(self, cluster: str, origin: Origin, since: float) -> Request | None:
        among_the_last = "id > (SELECT max(id) - 100 FROM requests)"
        where = f"{among_the_last} AND cluster = ? AND origin = ? AND opened_at >= ?"
        return self._one(f"{where} ORDER BY id DESC", cluster, origin, since)

    def under_way(self) -> list[Request]:
        under_way = " UNION ".join(
            f"SELECT request_id FROM {table} WHERE {end} IS NULL"
            for table, end in _UNDER_WAY.items()
        )
        return self._list(f"id IN ({under_way}) ORDER BY id")


class Drains(Table[Drain]):
    def _is_read_often(self, row: Drain) -> bool:
        return row.closed_at is None

    def open(self, cluster: str | None = None) -> list[Drain]:
        if cluster is None:
            return self._list("closed_at IS NULL ORDER BY cluster, node")
        return self._list_again("closed_at IS NULL AND cluster = ? ORDER BY node", cluster)

    def open_at(self, place: Place) -> Drain | None:
        return self._one("closed_at IS NULL AND cluster = ? AND node = ?", *place)

    def open_places(self) -> set[Place]:
        sql = "SELECT cluster, node FROM drains WHERE closed_at IS NULL"
        return {Place(*found) for found in self._db.execute(sql)}

    def watched_nodes(self, cluster: str) -> list[str]:
        """Return the nodes whose work is shown on a card. An adopted one needs a fault for that."""
        sql = "SELECT node FROM drains WHERE closed_at IS NULL AND cluster = ?"
        where = "(state != ? OR faults != '[]' OR plan IS NOT NULL)"
        return [
            node for (node,) in self._db.execute(f"{sql} AND {where}", [cluster, State.ADOPTED])
        ]

    def proposed(self) -> list[Drain]:
        return self._list("closed_at IS NULL AND state = ? ORDER BY cluster, node", State.PROPOSED)

    def mild_proposals(self) -> list[tuple[int, str, float]]:
        """Return the ID, cluster and `opened_at` of each proposal with no critical fault.

        Loading the whole drains would be slow.
        """
        critical = "SELECT 1 FROM json_each(faults) WHERE json_extract(value, '$.severity') = ?"
        sql = "SELECT id, cluster, opened_at FROM drains WHERE closed_at IS NULL AND state = ?"
        where = f"AND NOT EXISTS ({critical}) ORDER BY cluster, node"
        return list(self._db.execute(f"{sql} {where}", [State.PROPOSED, Severity.CRITICAL]))

    def calls(self) -> list[tuple[int, str, float]]:
        """Return the ID, cluster and `called_at` of each open drain with an unanswered call."""
        sql = "SELECT id, cluster, called_at FROM drains WHERE closed_at IS NULL"
        return list(self._db.execute(f"{sql} AND called_at IS NOT NULL ORDER BY cluster, node"))

    def of_request(self, request_id: int) -> list[Drain]:
        return self._list("request_id = ? ORDER BY id", request_id)

    def places_of_request(self, request_id: int) -> dict[int, Place]:
        """The place of each of the request's drains, by the drain's ID."""
        sql = "SELECT id, cluster, node FROM drains WHERE request_id = ? ORDER BY id"
        return {id: Place(*place) for id, *place in self._db.execute(sql, [request_id])}

    def ids_of_request(self, request_id: int) -> list[int]:
        sql = "SELECT id FROM drains WHERE request_id = ? ORDER BY id"
        return [id for (id,) in self._db.execute(sql, [request_id])]

    def are_all_proposed(self, request_id: int) -> bool:
        return not self._count("request_id = ? AND state != ?", request_id, State.PROPOSED)

    def count_of(self, request_id: int) -> int:
        return self._count("request_id = ?", request_id)

    def at(self, place: Place, since: float) -> list[Drain]:
        return self._list("cluster = ? AND node = ? AND opened_at >= ? ORDER BY id", *place, since)

    def closed_since(self, moment: float) -> list[Drain]:
        return self._list("closed_at >= ?", moment)

    def gone_because(self, why: str, since: float) -> list[Drain]:
        return self._list("closed_at >= ? AND state = ? AND waiting = ?", since, State.GONE, why)

    def ahead_of(self, moment: float) -> list[Drain]:
        """Return the open drains that entered their state, or called a person, after `moment`."""
        return self._list("closed_at IS NULL AND (since > ? OR called_at > ?)", moment, moment)

    def latest_at(self, place: Place) -> Drain | None:
        return self._one("cluster = ? AND node = ? ORDER BY id DESC", *place)

    def outings_since(self, moment: float) -> list[Outing]:
        origin = "SELECT origin FROM requests WHERE id = request_id"
        routine = ", ".join(f"'{each}'" for each in ROUTINE)
        sql = (
            "SELECT cluster, node, out_since, faults != '[]' FROM drains WHERE out_since >= ? "
            f"AND (faults != '[]' OR ({origin}) NOT IN ({routine}))"
        )
        both = f"{sql} AND closed_at >= ? UNION ALL {sql} AND closed_at IS NULL"
        return list(self._db.execute(both, [moment] * 3))

    def last_returned(self, place: Place) -> Drain | None:
        return self._one(
            "cluster = ? AND node = ? AND state = ? ORDER BY id DESC", *place, State.RETURNED
        )

    def returned_at(self, place: Place, since: float) -> list[Drain]:
        """Return the node's drains that have ended in a return since then, the latest first."""
        where = "cluster = ? AND node = ? AND state = ? AND closed_at >= ? ORDER BY id DESC"
        return self._list(where, *place, State.RETURNED, since)

    def has_relapsed(self, place: Place, since: float, within: float) -> bool:
        """True if a fault has come since then, at most `within` after a return from another."""
        sql = """
            SELECT 1 FROM drains AS later JOIN drains AS earlier USING (cluster, node, identity)
            WHERE cluster = ? AND node = ? AND later.opened_at >= ? AND later.id > earlier.id
            AND later.faults != '[]' AND later.out_since AND earlier.faults != '[]'
            AND earlier.state = ? AND later.opened_at - earlier.closed_at <= ? LIMIT 1
        """
        return bool(self._db.execute(sql, [*place, since, State.RETURNED, within]).fetchall())

    def has_returned_from_a_fault(self, place: Place, since: float) -> bool:
        sql = """
            SELECT 1 FROM drains WHERE cluster = ? AND node = ?
            AND +closed_at >= ? AND +state = ? AND faults != '[]' LIMIT 1
        """
        return bool(self._db.execute(sql, [*place, since, State.RETURNED]).fetchall())

    def swap_state(self, drain: Drain, state: State) -> bool:
        """Set the state if the stored one still equals `drain.state`. Return True if it did."""
        sql = "UPDATE drains SET state = ? WHERE id = ? AND state = ?"
        return self._db.execute(sql, [state, drain.id, drain.state]).rowcount == 1


class Moves(Table[Move]):
    def of_request(self, request_id: int) -> list[Move]:
        """The interrupted jobs on a card."""
        return self._list("request_id = ? ORDER BY id", request_id)

    def recovering(self) -> list[Move]:
        """The moves, in every cluster, of the interrupted jobs that are still being dealt with."""
        moves = self._list("closed_at IS NULL AND interruption IS NOT NULL")
        return [move for move in moves if move.recovery]

    def of_lineage(self, cluster: str, lineage: str) -> list[Move]:
        """The interruptions of all the jobs that have had this lineage, oldest first."""
        where = "interruption IS NOT NULL AND json_extract(interruption, '$.lineage') = ?"
        return self._list(f"cluster = ? AND {where} ORDER BY id", cluster, lineage)

    def interrupted_since(self, moment: float) -> list[Move]:
        where = "request_id IS NOT NULL AND json_extract(interruption, '$.noticed_at') >= ?"
        return sorted(self._list(where, moment), key=lambda move: move.id)

    def open(self, cluster: str) -> list[Move]:
        return self._list("closed_at IS NULL AND cluster = ?", cluster)

    def followed(self, cluster: str) -> list[Move]:
        """Return the open moves whose job has left its nodes, and is followed until it runs."""
        return self._list("closed_at IS NULL AND cluster = ? AND left_at IS NOT NULL", cluster)

    def since(self, moment: float) -> list[Move]:
        return self._list("opened_at >= ? ORDER BY opened_at", moment)


class Rolls(Table[Roll]):
    def open(self, cluster: str | None = None) -> list[Roll]:
        return self._list(
            "closed_at IS NULL AND cluster = coalesce(?, cluster) ORDER BY id", cluster
        )

    def of_request(self, request_id: int) -> Roll:
        return self._list("request_id = ?", request_id)[0]


class SpareSlots(Table[SpareSlot]):
    def of_cluster(self, cluster: str) -> list[SpareSlot]:
        return self._list("cluster = ? ORDER BY home", cluster)


class Swaps(Table[Swap]):
    def of_cluster(self, cluster: str) -> list[Swap]:
        return self._list("cluster = ? ORDER BY id", cluster)


class Holds(Table[Hold]):
    def _is_read_often(self, row: Hold) -> bool:
        return True

    def of_cluster(self, cluster: str) -> list[Hold]:
        return self._list_again("cluster = ? ORDER BY id", cluster)

    def of_drain(self, drain: Drain) -> list[Hold]:
        return self._list("drain_id = ? ORDER BY id", drain.id)


class Log(Table[LogEntry]):
    def entries(
        self, *, since: float | None = None, until: float | None = None, **among: Sequence[str]
    ) -> Iterator[LogEntry]:
        """Yield the matching log rows, oldest first.

        `among` gives the values that each named column may have. An empty list allows any value.
        """
        tests = [
            (f"at {sign} ?", at) for sign, at in ((">=", since), ("<", until)) if at is not None
        ]
        if since is not None:
            # SQLite scans the rows in ID order, so start at the first ID in the period.
            tests.append(("id >= (SELECT min(+id) FROM log WHERE at >= ?)", since))
        listed = "{} IN (SELECT value FROM json_each(?))"
        where: list[tuple[str, object]] = [
            *tests,
            *(
                (listed.format(column), json.dumps(values))
                for column, values in among.items()
                if values
            ),
        ]
        clause = " AND ".join(["1", *(test for test, _ in where)])
        return self._each(f"{clause} ORDER BY id", *(value for _, value in where))

    def count_since(self, moment: float, cluster: str, event: str, actors: str) -> int:
        """Count a cluster's events of one kind by actors whose IDs start with `actors`.

        The patrol's and the spare pool's do not count, since routine checks must not use up what
        automation may do for faults.
        """
        where = "at > ? AND cluster = ? AND event = ? AND actor LIKE ? AND actor NOT IN (?, ?)"
        return self._count(where, moment, cluster, event, f"{actors}%", PATROL.id, POOL.id)

    def first(self) -> LogEntry | None:
        return self._one("1 ORDER BY id")

    def last_id(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(id), 0) FROM log").fetchall()[0][0])

    def has_a_persons_act(self, request_id: int, after_id: int) -> bool:
        sql = "SELECT DISTINCT actor FROM log WHERE id > ? AND +request_id = ?"
        return any(Actor(a).is_person for (a,) in self._db.execute(sql, [after_id, request_id]))

    def places_named(self, node: str) -> list[Place]:
        rows = self._db.execute("SELECT DISTINCT cluster, node FROM log WHERE node = ?", [node])
        return [Place(*row) for row in rows]

    def all_at(self, place: Place) -> list[LogEntry]:
        return self._list("cluster = ? AND node = ? ORDER BY id", *place)

    def latest_at(self, place: Place, limit: int) -> list[LogEntry]:
        return self._list("cluster = ? AND node = ? ORDER BY id DESC LIMIT ?", *place, limit)[::-1]


class Mutes(Table[Mute]):
    def active(self, now: float) -> list[Mute]:
        return self._list("until > ? ORDER BY until", now)


class Outbox(Table[OutboxMessage]):
    def of_request(self, request_id: int) -> list[OutboxMessage]:
        return self._list("request_id = ? ORDER BY id", request_id)

    def delayed_notices(self) -> list[OutboxMessage]:
        return self._list("channel = ? AND not_before AND mentions IS NULL", MessageKind.NOTICE)

    def pages(self) -> list[OutboxMessage]:
        return self._list("channel = ? ORDER BY id", MessageKind.PAGE)

    def most_pressing(self, now: float) -> Iterator[OutboxMessage]:
        """Yield the messages that are due, except pages: urgent ones first, then oldest first."""
        where = "channel != ? AND not_before <= ? ORDER BY urgent DESC, id"
        return self._each(where, MessageKind.PAGE, now)

    def ahead_of(self, moment: float) -> list[OutboxMessage]:
        """Return the delayed messages that were created after `moment`."""
        return self._list("created_at > ? AND not_before > ?", moment, moment)

    def next_due(self, now: float) -> float | None:
        """Return when the next delayed message falls due, or None. Pages do not count."""
        message = self._one(
            "channel != ? AND not_before > ? ORDER BY not_before", MessageKind.PAGE, now
        )
        return message.not_before if message else None


class ClusterStatuses(Table[ClusterStatus]):
    def of(self, cluster: str) -> ClusterStatus:
        return self._one("cluster = ?", cluster) or ClusterStatus(cluster=cluster)

    def note(self, cluster: str, **changes: object) -> None:
        status = self.of(cluster)
        self.change(status if status.id else self.add(status), **changes)


class Retirements(Table[Retirement]):
    def at(self, place: Place) -> Retirement | None:
        return self._one("cluster = ? AND node = ?", *place)

    def has(self, place: Place) -> bool:
        return self.at(place) is not None

    def places(self) -> set[Place]:
        return {
            Place(*found) for found in self._db.execute("SELECT cluster, node FROM retirements")
        }

    def of_cluster(self, cluster: str) -> dict[str, Retirement]:
        return {found.node: found for found in self._each("cluster = ?", cluster)}


class People(Table[Person]):
    def names(self) -> dict[str, str]:
        return {person.actor: person.name for person in self.all()}

    def knows(self, actor: str, name: str) -> bool:
        return self._count("actor = ? AND name = ?", actor, name) > 0

    def learn(self, actor: str, name: str) -> None:
        self._db.execute("REPLACE INTO people (actor, name) VALUES (?, ?)", [actor, name])


class Pauses(Table[Pause]):
    # Passing over a pause would let the bot act.
    skips_unreadable = False

    def current(self) -> Pause | None:
        return self._one("1")


class Setbacks(Table[Setback]):
    # Whatever is set aside is tried again more often than this.
    LAPSE = 15 * MINUTE

    def current(self, now: float) -> list[Setback]:
        return self._list("abs(? - failed_at) < ? ORDER BY id", now, self.LAPSE)

    def forget_lapsed(self, now: float) -> None:
        self._db.execute("DELETE FROM setbacks WHERE abs(? - failed_at) >= ?", [now, self.LAPSE])
