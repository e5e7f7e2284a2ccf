"""Run the return checks, one after another. Only a pass of every one returns a node."""

from collections.abc import Sequence

from bot.desk.closing import fail_checks
from bot.lifecycle import State
from bot.model import (
    CheckJob,
    CheckOutput,
    CheckRun,
    Drain,
    Ending,
    Hold,
    HoldKind,
    Mark,
    Node,
    Verdict,
)
from bot.ports import Refused, Scheduler
from bot.prose import clean, duration, some
from bot.reconciler.passes import Pass
from bot.reconciler.steps import HoldStep


def judge(this: Pass, drain: Drain) -> None:
    if drain.ending:
        return
    if failed := drain.failed_check:
        verb = "failed" if failed.verdict is Verdict.FAIL else "could not run"
        fail_checks(this.ledger, drain, f"check {failed.name} {verb}: {failed.finding}")
        this.reload_holds(drain)
    elif all(run.verdict for run in drain.checks):
        assert drain.decision
        this.ledger.change(drain, ending=Ending(state=State.RETURNED, by=drain.decision.by))


def run_next(this: Pass, drain: Drain) -> None:
    index, run = next(each for each in enumerate(drain.checks) if not each[1].verdict)
    check = next((check for check in this.settings.checks if check.name == run.name), None)
    if check is None or check.command is None:
        finding = "it has no command; give it one under `checks` in the configuration"
        _record(this, drain, index, Verdict.COULD_NOT_RUN, finding)
        this.look_at(drain.node, this.now)
        return
    hold = this.hold(drain, HoldKind.CHECK)
    # A service that uses no GPU is in no check's way, and would never end by itself.
    in_the_way = [work for work in drain.workloads if work.gpus or not work.replaceable]
    if not hold and in_the_way:
        titles = some([work.title for work in in_the_way])
        this.waits[drain.id] = f"The checks need an empty node, and wait for {titles}."
        return
    hold = hold or this.add_hold(drain, HoldKind.CHECK)
    if not this.may_try(drain, hold.trouble):
        return
    if run.started_at is None:
        _update(this, drain, index, started_at=this.now)
    elif (due := this.next_look(run.started_at, min(hold.tried_at, this.now))) > this.now:
        this.look_at(drain.node, due)
        return
    this.store.holds.change(hold, tried_at=this.now)
    job = CheckJob(_run_id(drain, index), check.command, check.timeout, drain.mark)
    this.send(RunCheck(hold, this.nodes[drain.node], job, index))


def clear(this: Pass, drain: Drain, hold: Hold) -> None:
    this.send(ClearChecks(hold, this.nodes.get(hold.node, Node(hold.node)), drain.mark))


class RunCheck(HoldStep):
    def __init__(self, hold: Hold, node: Node, job: CheckJob, index: int) -> None:
        super().__init__([hold], [node])
        self._job, self._index = job, index
        self._output: CheckOutput | None = None

    async def perform(self, scheduler: Scheduler, nodes: Sequence[Node]) -> None:
        try:
            self._output = await scheduler.run_check(nodes[0], self._job)
        except Refused as refusal:
            self._output = CheckOutput(None, str(refusal))

    def conclude(self, this: Pass) -> None:
        super().conclude(this)
        for drain in this.drains:
            # The checks may have been cancelled, or started afresh, since this one was sent.
            current = (
                drain.state is State.VALIDATING and _run_id(drain, self._index) == self._job.id
            )
            if current and self._output and not drain.ending:
                _record(this, drain, self._index, *_read(self._output))


class ClearChecks(HoldStep):
    def __init__(self, hold: Hold, node: Node, mark: Mark) -> None:
        super().__init__([hold], [node])
        self._mark = mark

    async def perform(self, scheduler: Scheduler, nodes: Sequence[Node]) -> None:
        await scheduler.clear_checks(nodes[0], self._mark)

    def conclude(self, this: Pass) -> None:
        super().conclude(this)
        for hold in self.holds(this):
            if not hold.trouble or (hold.trouble.refused and hold.node not in this.nodes):
                this.drop_hold(hold)


def _run_id(drain: Drain, index: int) -> str:
    return f"{drain.id}-{drain.decision.revision if drain.decision else 0}-{index}"


def _read(output: CheckOutput) -> tuple[Verdict, str]:
    last_words = clean(" ".join(output.text.strip().splitlines()[-3:])[-300:])
    if output.exit_code is None:
        return Verdict.COULD_NOT_RUN, last_words
    if output.exit_code == 0:
        return Verdict.PASS, ""
    # The shell's codes for a command that is missing or cannot be executed.
    verdict = Verdict.COULD_NOT_RUN if output.exit_code in (126, 127) else Verdict.FAIL
    return verdict, f"exit {output.exit_code}" + (f", {last_words}" if last_words else "")


def _record(this: Pass, drain: Drain, index: int, verdict: Verdict, finding: str) -> None:
    run = _update(this, drain, index, verdict=verdict, finding=finding)
    if verdict is Verdict.PASS:
        took = duration(this.now - (run.started_at or this.now))
        this.ledger.record(drain, "check_passed", f"Check {run.name} passed in {took}.")


def _update(this: Pass, drain: Drain, index: int, **fields: object) -> CheckRun:
    runs = list(drain.checks)
    runs[index] = runs[index].model_copy(update=fields)
    this.ledger.change(drain, checks=tuple(runs))
    return runs[index]
