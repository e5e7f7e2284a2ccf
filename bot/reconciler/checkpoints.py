"""Get a job to save its work. A checkpoint is confirmed by evidence, never by time passing."""

from collections.abc import Sequence

from bot import cost
from bot.cost import Saves
from bot.desk.owners import confirm
from bot.model import Checkpoint, Drain, Move, Node, Workload, revised
from bot.orders import Order
from bot.ports import Scheduler
from bot.prose import clean, duration, literal, when
from bot.reconciler import replacing
from bot.reconciler.passes import Pass
from bot.reconciler.steps import MoveStep


def tell_owner(this: Pass, drain: Drain, move: Move, order: Order) -> None:
    if not this.store.moves.change(move, owner_told=True):
        return
    moment = "now" if order.due <= this.now else f"at {when(order.due)} if it still runs"
    if move.work.protected and not order.force:
        fate = f"It {move.work.protected}, so I will not stop it unless an admin forces that."
    elif order.save is Saves.BY_ITSELF:
        fate = "It will be restarted elsewhere after its next checkpoint."
    elif order.save:
        fate = f"It will be asked to checkpoint {moment}, and then restarted elsewhere."
    else:
        fate = f"It will be stopped {moment}, losing what it has not saved."
    text = f"{move.work.title} runs on {literal(drain.node)}, which is being drained"
    this.ledger.write_to_owner(move, "owner", f"{text}: {drain.reason}. {fate}", asks=True)


def obtain(this: Pass, drain: Drain, move: Move, work: Workload, order: Order) -> None:
    """Ask for the checkpoint, or start to look out for the next one; then wait."""
    asks = order.save is Saves.WHEN_ASKED
    if move.checkpoint is None or (asks and not move.was_signalled):
        # The room comes first, since a job may requeue itself on the signal.
        if not asks or replacing.make_room(this, drain, move):
            _begin(this, drain, move, work, order)
        return
    checkpoint = move.checkpoint
    if checkpoint.due_by is not None and this.now < checkpoint.due_by:
        this.waits[drain.id] = f"Waiting for the checkpoint of {work.title}."
        this.look_soon(drain.node, checkpoint.since)
        this.look_at(drain.node, checkpoint.due_by)
        if asks:
            replacing.make_room(this, drain, move)
        return
    problem = work.saving.marker.problem
    cause = checkpoint.error or (problem and f"Its marker {problem}.")
    this.blocks[drain.id].append(
        f"No checkpoint of {work.title} was confirmed in time (checkpoint_timeout), so it runs on. "
        f"{cause and cause + ' '}Its owner can confirm one; or choose “Stop now”, or Force."
    )


def _begin(this: Pass, drain: Drain, move: Move, work: Workload, order: Order) -> None:
    asks = order.save is Saves.WHEN_ASKED
    wait = 0 if asks else cost.next_checkpoint(work, this.now)
    checkpoint = Checkpoint(
        since=this.now,
        due_by=this.now + wait + this.policy.checkpoint_timeout,
        stamp=work.saving.marker.stamp,
        signalled=asks,
    )
    this.store.moves.change(move, checkpoint=checkpoint, work=work)
    if asks:
        text = f"Asking {work.title} to checkpoint ({work.saving.signal})."
        this.send(Ask(move))
    else:
        text = f"Waiting for the next checkpoint of {work.title}, due in about {duration(wait)}."
        this.look_soon(drain.node, this.now)
    this.ledger.tell(move, "checkpoint_requested", text, by=order.by)


def leave_to_the_stop(this: Pass, move: Move, work: Workload) -> None:
    if move.checkpoint is None:
        checkpoint = Checkpoint(since=this.now, due_by=None, stamp=work.saving.marker.stamp)
        this.store.moves.change(move, checkpoint=checkpoint, work=work)
        text = f"The checkpoint of {work.title} is left to SIG{work.stop_sends}: unconfirmed."
        this.ledger.tell(move, "checkpoint_unconfirmed", text)


def watch(this: Pass, move: Move, work: Workload) -> None:
    checkpoint, marker = move.checkpoint, work.saving.marker
    if checkpoint is None or move.saved or not marker.stamp or marker.written_at is None:
        return
    if checkpoint.stamp is None:
        changed = marker.written_at > checkpoint.since
    else:
        changed = marker.stamp != checkpoint.stamp
    if changed:
        confirm(this.ledger, move, "its marker has changed")


class Ask(MoveStep):
    async def perform(self, scheduler: Scheduler, nodes: Sequence[Node]) -> None:
        await scheduler.ask_to_checkpoint(self.move.work, self.move.work.saving.signal)

    def note(self, this: Pass, move: Move) -> None:
        if move.checkpoint and (error := self.errors.get(move.node)):
            text = f"The signal may not have arrived, and is not sent twice: {clean(str(error))}"
            this.store.moves.change(move, checkpoint=revised(move.checkpoint, error=text))
            this.ledger.tell(move, "checkpoint_in_doubt", text)
