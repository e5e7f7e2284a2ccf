"""The stages of a pass, in order."""

from collections.abc import Sequence

from bot.lifecycle import State
from bot.model import Drain, HoldKind
from bot.prose import some
from bot.reconciler import (
    admission,
    aftercare,
    automation,
    evacuation,
    grouping,
    holding,
    on_node,
    pool,
    repairs,
    rolls,
    validation,
    watching,
)
from bot.reconciler.passes import Pass
from bot.reconciler.steps import Step


def run(this: Pass, ended: Sequence[Step], traces: aftercare.Traces, *, whole: bool) -> None:
    for step in ended:
        step.conclude(this)
    pool.arrange(this, whole=whole)
    for drain in this.drains:
        watching.follow(this, drain, whole=whole)
    watching.adopt(this)
    pool.check_new_spares(this)
    grouping.share_cards(this)
    grouping.find_storms_job(this)
    automation.decide(this)
    rolls.advance(this, whole=whole)
    admission.admit(this)

    ours = [drain for drain in this.drains if drain.state.is_ours and this.fully_read(drain)]
    writes = holding.Writes(this)
    unclosed = holding.requests_still_closing(this)
    for drain in ours:
        if drain.state is State.VALIDATING:
            validation.judge(this, drain)
        if drain.state is State.DRAINING:
            evacuation.notice_if_empty(this, drain)
        if frozen := this.freeze(drain):
            this.ledger.change(drain, waiting=frozen)
            continue
        _act(this, drain, writes, may_move_work=drain.request_id not in unclosed)
        _publish(this, drain)
    for roll in this.rolls:
        rolls.take_stock(this, roll)
    holding.sweep(this, writes, whole=whole)
    writes.send()
    aftercare.follow_moves(this, traces)
    pool.act(this)


def _act(this: Pass, drain: Drain, writes: holding.Writes, *, may_move_work: bool) -> None:
    isolation = this.hold(drain, HoldKind.ISOLATION)
    # It may be an earlier drain's, and is then cleared before anything else is written.
    check = next((hold for hold in this.holds[drain.node] if hold.kind is HoldKind.CHECK), None)
    assert isolation, "a drain of ours always has its hold"
    in_use = drain.state is State.VALIDATING or repairs.runs_on_the_node(this, drain)
    if check and (drain.ending or not in_use or check.drain_id != drain.id):
        if this.may_try(drain, check.trouble):
            on_node.clear(this, drain, check)
    elif drain.ending:
        if not pool.takes(this, drain):
            writes.release(drain, isolation)
    elif not (isolation.placed and isolation.attempts):
        writes.isolate(drain, isolation)
    elif drain.state is State.VALIDATING:
        validation.run_next(this, drain)
    elif drain.repair and drain.repair.is_running:
        repairs.carry_on(this, drain)
    elif drain.next_steps and drain.state is not State.DRAINING:
        repairs.take_next_step(this, drain)
    elif drain.state is State.DRAINING and may_move_work:
        evacuation.evacuate(this, drain)
    elif drain.state is State.DRAINING:
        this.look_soon(drain.node, drain.since)


def _publish(this: Pass, drain: Drain) -> None:
    """Call a person for each cause of a block, once."""
    causes = tuple(dict.fromkeys(this.blocks[drain.id]))
    if new := [cause for cause in causes if cause not in drain.blocked]:
        this.ledger.record(drain, "blocked", f"Blocked. {some(new, 5, ' ')}")
        this.ledger.call_for_a_person(drain)
    elif drain.blocked and not causes:
        this.ledger.answered(drain)
    this.ledger.change(drain, blocked=causes, waiting=this.waits.get(drain.id, ""))
