"""Transactions that commit a change of state, its log rows and its messages, all or none."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from bot.config import Site
from bot.lifecycle import TRANSITIONS, State
from bot.model import (
    Actor,
    Drain,
    Event,
    Line,
    LogEntry,
    MessageKind,
    Move,
    Node,
    Origin,
    OutboxMessage,
    Place,
    Recipient,
    Request,
    revised,
)
from bot.prose import plain
from bot.store import Store
from bot.store.batching import MessageBatch
from bot.store.guard import Guard, Result, Row
from bot.units import DAY

# A new card waits this long for the work on its nodes to be read, and is then sent anyway.
FIRST_CARD_DELAY = 2.0
# A roll's thread gets only the events that a person must know. Its card and the log have the rest.
SAID_IN_A_ROLL = frozenset(
    {
        Event.READY,
        Event.NOTE,
        Event.SIGNAL,
        Event.STOPPING,
        Event.POSTPONED,
        Event.OWNER_UNREACHABLE,
        Event.EXTENDED,
        Event.BLOCKED,
        Event.CHECK_FAILED,
        Event.REPAIR_FAILED,
        Event.NOT_RESTARTED,
        State.ADOPTED,
        State.LIFTED,
        State.GONE,
    }
)
_NOT_ON_THE_CARD = {"not_before", "retry", "since", "id_was_reused", "stand_ins"}


class Ledger:
    """One open transaction, with the methods that change drains, log events and queue messages."""

    def __init__(self, store: Store, site: Site, now: float, actor: Actor) -> None:
        self.store, self.site, self.now, self.actor = store, site, now, actor
        self.touched: set[Place] = set()
        """The nodes whose drains changed."""
        self.guard: Guard | None = None
        """Set in the bot's own work. A person's command has none, and fails as a whole."""
        self.cluster = ""
        """The cluster that all of this transaction is about, if there is one."""
        self.has_news = False
        """True if something that belongs to no drain has been logged, such as a mute or a pause."""
        self.cards_to_continue: dict[str, int] | None = None
        """Set in each part of a long command: its proposal's request in each cluster, so far."""
        self._requests: dict[int, Request] = {}
        self._messages = MessageBatch(store.outbox, now)

    @property
    def changed_a_card(self) -> bool:
        """True if this transaction changes what any card shows."""
        return bool(self._requests)

    @contextmanager
    def acting_as(self, actor: Actor) -> Iterator[None]:
        before, self.actor = self.actor, actor
        try:
            yield
        finally:
            self.actor = before

    def each(self, rows: Iterable[Row], work: Callable[[Row], Result]) -> list[Result]:
        """Work on each row. Under a guard, an exception sets only that row aside."""
        return self.guard.each(rows, work) if self.guard else [work(row) for row in rows]

    def open_request(self, cluster: str, origin: Origin) -> Request:
        request = Request(
            cluster=cluster, origin=origin, opened_by=self.actor.id, opened_at=self.now
        )
        self._requests[self.store.requests.add(request).id] = request
        if origin is not Origin.ADOPTION:
            self._messages.card_delays[request.id] = self.now + FIRST_CARD_DELAY
        return request

    def open_proposal(self, cluster: str, origin: Origin) -> Request:
        """Open a request, or take up the one that an earlier part of the command has opened."""
        if (cards := self.cards_to_continue) is None:
            return self.open_request(cluster, origin)
        if cluster not in cards:
            cards[cluster] = self.open_request(cluster, origin).id
        return self._request(cards[cluster])

    def open_drain(
        self, request: Request, node: Node, state: State, reason: str, **fields: Any
    ) -> Drain:
        drain = Drain(
            request_id=request.id,
            revision=self.revision(request.id),
            cluster=request.cluster,
            node=node.name,
            state=state,
            reason=reason,
            opened_at=self.now,
            since=self.now,
            entered={state: self.now},
            dry_run=self.site.dry_run,
            identity=node.identity,
            rack=node.rack,
            gpus=node.gpus,
            gpu_model=node.gpu_model,
            **fields,
        )
        self.store.drains.add(drain)
        self.touched.add(drain.place)
        self.log(drain, state, f"by {drain.taken_by}" if drain.taken_by else "")
        return drain

    def revision(self, request_id: int) -> int:
        """Mark the card as changed, and return the revision that it will have after the commit."""
        return self._request(request_id).revision + 1

    def change(self, drain: Drain, **fields: Any) -> None:
        """Set fields of the drain. If any differs, its card is redrawn and its node read again."""
        if self.store.drains.change(drain, **fields):
            self._request(drain.request_id)
            self.touched.add(drain.place)

    def transition(
        self, drain: Drain, state: State, text: str = "", *, reason: str = "", by: str = ""
    ) -> None:
        """Move the drain to `state` and log it. If `text` is given, post it in the thread."""
        if state not in TRANSITIONS[drain.state] or not self.store.drains.swap_state(drain, state):
            raise ValueError(f"drain {drain.id} cannot go from {drain.state} to {state}")
        closed_at = None if state.is_open else self.now
        self.change(
            drain,
            state=state,
            since=self.now,
            entered={state: self.now} | drain.entered,
            closed_at=closed_at,
            waiting="",
            waits_for_slot=False,
            blocked=(),
            ending=None,
            extended_to=None,
            outcome="" if state.is_open else text,
        )
        self.record(drain, state, text, reason=reason, by=by)

    def reopen(self, drain: Drain) -> None:
        """Make a withdrawn proposal a proposal again, on the same card."""
        assert drain.state is State.WITHDRAWN
        self.change(
            drain,
            state=State.PROPOSED,
            revision=self.revision(drain.request_id),
            opened_at=self.now,
            since=self.now,
            entered={State.PROPOSED: self.now},
            closed_at=None,
            outcome="",
            approval=None,
            work=None,
        )
        self.log(drain, State.PROPOSED, "")

    def record(
        self, drain: Drain, event: Event | State, text: str, *, reason: str = "", by: str = ""
    ) -> None:
        """Log an event, and post `text` in the card's thread unless it is empty."""
        self.log(drain, event, text, reason=reason, by=by)
        if text:
            self.say(drain, event, text)

    def log(
        self, drain: Drain, event: Event | State, detail: str, *, reason: str = "", by: str = ""
    ) -> None:
        self.store.log.add(
            LogEntry(
                at=self.now,
                cluster=drain.cluster,
                node=drain.node,
                event=event,
                actor=by or self.actor.id,
                reason=reason or drain.reason,
                detail=plain(detail),
                identity=drain.identity,
                request_id=drain.request_id,
                drain_id=drain.id,
                dry_run=drain.dry_run,
            )
        )

    def say(self, drain: Drain, event: Event | State, text: str) -> None:
        """Post `text` in the drain's thread. The same text about many nodes becomes one line."""
        if not drain.roll_id or event in SAID_IN_A_ROLL:
            self.say_in(drain.request_id, event, text).nodes.append(drain.node)

    def say_in(
        self, request_id: int, event: Event | State, text: str, *, urgent: bool = False
    ) -> Line:
        """Post `text` in a request's thread. Return the line, to which nodes can be added."""
        lines = self._messages.lines[request_id]
        if (event, text) not in lines:
            lines[event, text] = Line(at=self.now, event=event, text=text)
        if urgent:
            self._messages.urgent.add(request_id)
        return lines[event, text]

    def page(self, request_id: int, text: str, nodes: list[str]) -> None:
        lines = [Line(at=self.now, event=Event.PAGE, text=text, nodes=nodes)]
        self.post(
            OutboxMessage(
                channel=MessageKind.PAGE, request_id=request_id, lines=lines, created_at=self.now
            )
        )

    def is_first_today(self, topic: str, *more: str) -> bool:
        """True if none of the topics has had a true answer within 24 hours."""
        names = [f"notice {each}" for each in (topic, *more)]
        lasts = map(self.store.bookmark, names)
        if first := all(last is None or abs(self.now - last) >= DAY for last in lasts):
            for name in names:
                self.store.set_bookmark(name, self.now)
        return first

    def give_own_card(self, drain: Drain) -> None:
        """Move a drain from its roll's card to a new card."""
        request = self.open_request(drain.cluster, Origin.AFTER_ROLL)
        self.redraw(drain.request_id)
        self.card_is_ready(request.id)
        # The new card's revisions start at 0. What the approval covered gets 0, so that it stays
        # covered, and other work and faults get 1.
        seen = drain.approval.revision if drain.approval else 0
        work = drain.work and tuple(
            revised(each, revision=0 if each.covered_by(drain.approval) else 1)
            for each in drain.work
        )
        self.change(
            drain,
            request_id=request.id,
            marked_as=drain.mark.request,
            roll_id=None,
            revision=0,
            work=work,
            faults=tuple(revised(f, revision=int(f.revision > seen)) for f in drain.faults),
            decision=None,
            approval=drain.approval and revised(drain.approval, revision=0),
        )

    def share_card(self, drain: Drain, request_id: int) -> None:
        """Move a drain to another request's card.

        The drain must be alone on its own card, and that card must not have been sent.
        """
        alone = drain.request_id
        for message in self.store.outbox.of_request(alone):
            self.store.outbox.remove(message)
        self._requests.pop(alone, None)
        self._messages.lines.pop(alone, None)
        revision = self.revision(request_id)
        faults = tuple(revised(fault, revision=0) for fault in drain.faults)
        work = drain.work and tuple(revised(seen, revision=revision) for seen in drain.work)
        self.change(drain, request_id=request_id, revision=revision, faults=faults, work=work)

    def tell(
        self, move: Move, event: Event, text: str, by: str = "", *, urgent: bool = False
    ) -> None:
        """Record an event on every drain that shares the move, and on the interruption's card."""
        drains = [self.store.drains[drain_id] for drain_id in move.drain_ids]
        for drain in drains:
            self.record(drain, event, text, by=by)
            self.redraw(drain.request_id)
        if move.request_id and all(drain.request_id != move.request_id for drain in drains):
            self.say_in(move.request_id, event, text)
            self.redraw(move.request_id)
        if not drains:
            self._log_move(move, event, text, by)
        if urgent and (request_id := self._request_of(move)):
            self._messages.urgent.add(request_id)

    def _log_move(self, move: Move, event: Event, text: str, by: str) -> None:
        """Log an event of a move that has no drain, under the node to blame if there is one."""
        blamed = move.interruption.blamed if move.interruption else {}
        entry = LogEntry(
            at=self.now,
            cluster=move.cluster,
            node=next(iter(blamed), ""),
            event=event,
            actor=by or self.actor.id,
            reason=move.work.job_title,
            detail=plain(text),
            request_id=move.request_id,
            dry_run=move.dry_run,
        )
        self.store.log.add(entry)

    def _request_of(self, move: Move) -> int | None:
        if move.request_id or not move.drain_ids:
            return move.request_id
        return self.store.drains[move.drain_ids[0]].request_id

    def change_interruption(self, move: Move, **fields: Any) -> None:
        assert move.interruption and move.request_id
        before = move.interruption
        self.store.moves.change(move, interruption=revised(before, **fields))
        if any(getattr(before, name) != fields[name] for name in fields.keys() - _NOT_ON_THE_CARD):
            self.redraw(move.request_id)

    def write_to_owner(self, move: Move, event: Event, text: str, *, asks: bool = False) -> None:
        """Send a direct message to the owner of the move's workload.

        A question (`asks`) also goes in the card's thread, where the owner may be reading instead.
        """
        if move.dry_run or not self.site.clusters[move.cluster].can_reach(move.work.owner):
            return
        in_thread = asks and not self.store.drains[move.drain_ids[0]].roll_id
        for channel in (MessageKind.OWNER, MessageKind.THREAD)[: 1 + in_thread]:
            self._messages.afterwards.append(
                OutboxMessage(
                    channel=channel,
                    request_id=self._request_of(move),
                    move_id=move.id,
                    asks_owner=asks,
                    lines=[Line(at=self.now, event=event, text=text)],
                    created_at=self.now,
                )
            )

    def write_to(self, recipient: Recipient, event: Event, text: str) -> None:
        """Send an owner a direct message about a job that has no move."""
        if (
            self.site.clusters[recipient.cluster].can_reach(recipient.owner)
            and not self.site.dry_run
        ):
            lines = [Line(at=self.now, event=event, text=text)]
            self.post(
                OutboxMessage(
                    channel=MessageKind.OWNER, recipient=recipient, lines=lines, created_at=self.now
                )
            )

    def redraw(self, request_id: int) -> None:
        self._request(request_id)

    def card_is_ready(self, request_id: int) -> None:
        """Let a new card be sent at once, without waiting out `FIRST_CARD_DELAY`."""
        self._messages.card_delays[request_id] = 0
        if not self.store.requests[request_id].card_id:
            self.redraw(request_id)

    def redraw_if_older(self, drain: Drain, seconds: float) -> None:
        if self.now - self.store.requests[drain.request_id].revised_at >= seconds:
            self._request(drain.request_id)

    def replace_card(self, request_id: int) -> None:
        """Post a new card in place of a deleted one. Later replies go in the new card's thread."""
        self.store.requests.change(self._request(request_id), card_channel="", card_id="")

    def call_for_a_person(self, drain: Drain) -> None:
        """Show what this transaction says about the drain in the channel, with a mention."""
        self._messages.urgent.add(drain.request_id)
        self.change(drain, called_at=drain.called_at or self.now)

    def answered(self, drain: Drain) -> None:
        """Clear the drain's call for a person, so that the call does not lead to a page."""
        self.store.drains.change(drain, called_at=None)

    def announce(self, event: Event, text: str, *, urgent: bool = False, cluster: str = "") -> None:
        """Post a message that belongs to no card, in its cluster's channel if it has one."""
        line = Line(at=self.now, event=event, text=text)
        self.post(
            OutboxMessage(
                channel=MessageKind.NOTICE,
                lines=[line],
                urgent=urgent,
                cluster=cluster or self.cluster,
                created_at=self.now,
            )
        )

    def log_event(self, event: Event, reason: str, place: Place | None = None) -> None:
        """Add a log row that belongs to no drain."""
        cluster, node = place or ("", "")
        self.has_news = True
        self.store.log.add(
            LogEntry(
                at=self.now,
                cluster=cluster,
                node=node,
                event=event,
                actor=self.actor.id,
                reason=reason,
            )
        )

    def post(self, letter: OutboxMessage) -> None:
        self.store.outbox.add(letter)

    def _request(self, request_id: int) -> Request:
        """Return the request, and mark its card as changed by this transaction."""
        if request_id not in self._requests:
            self._requests[request_id] = self.store.requests[request_id]
        return self._requests[request_id]

    def _seal(self) -> None:
        """Advance the revision of each changed card, and write the messages to the outbox."""
        for request_id in self._messages.lines.keys() - self._requests.keys():
            if self.store.requests[request_id].origin is Origin.PATROL:
                self._request(request_id)
        quiet = {each.id for each in list(self._requests.values()) if self._stays_quiet(each)}
        for request in self._requests.values():
            self.store.requests.change(request, revision=request.revision + 1, revised_at=self.now)
        for request_id in quiet:
            self._messages.lines.pop(request_id, None)
        self._messages.hand_over(each for each in self._requests if each not in quiet)

    def _stays_quiet(self, request: Request) -> bool:
        """The patrol says nothing until its node needs a person, or one takes a hand in it."""
        if request.origin is not Origin.PATROL:
            return False
        if (drain := next(iter(self.store.drains.of_request(request.id)), None)) is None:
            return True
        # A person's proposal gets a card of its own, once the patrol has given way.
        has_a_fault = any(not fault.proposed_by for fault in drain.faults)
        is_in_other_hands = drain.decision or drain.note or drain.state is State.ADOPTED
        is_news = has_a_fault or is_in_other_hands or request.id in self._messages.urgent
        if is_news and drain.state.is_open:
            self.store.requests.change(request, origin=Origin.AFTER_PATROL)
            out_since = drain.out_since or (self.now if drain.state.is_ours else None)
            steps = () if has_a_fault else drain.next_steps
            self.change(drain, on_patrol=False, out_since=out_since, next_steps=steps)
        return request.origin is Origin.PATROL
