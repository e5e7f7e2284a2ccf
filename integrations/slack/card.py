"""The card: which node, what is wrong, whose work is on it, and what can be done now."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeVar

from bot.drains import cost, limits
from bot.drains import wording as drain_wording
from bot.drains.rules import Action, awaits_work_by_hand, objection
from bot.lifecycle import State
from bot.model import (
    CheckRun,
    Drain,
    DrainPhase,
    Fault,
    Origin,
    RepairPhase,
    Severity,
    Verdict,
    without_readings,
)
from bot.prose import capitalised, count, duration, literal, when, who
from bot.recovery import wording
from bot.reports.card import CardView
from integrations.slack import card_jobs, card_work
from integrations.slack.blocks import (
    Block,
    Post,
    context,
    fit,
    mention,
    names,
    say,
    section,
    sections,
    simple,
)
from integrations.slack.controls import controls
from integrations.slack.settings import SlackSettings

Key = TypeVar("Key", bound=Hashable)

HEADINGS = {
    State.PROPOSED: ("🟠", "Drain {}?"),
    State.QUEUED: ("⏳", "{}: approved, queued"),
    State.CORDONED: ("🚧", "{}: cordoned"),
    State.DRAINING: ("⏬", "{}: draining"),
    State.OUT_OF_SERVICE: ("🔧", "{}: drained, out of service"),
    State.VALIDATING: ("🧪", "{}: being checked"),
    State.ADOPTED: ("👀", "{}: taken out by someone else"),
    State.RETURNED: ("✅", "{}: returned to service"),
    State.DENIED: ("🚫", "{}: drain denied"),
    State.EXPIRED: ("⌛", "{}: proposal expired"),
    State.WITHDRAWN: ("⚪", "{}: proposal withdrawn"),
    State.CANCELLED: ("⚪", "{}: drain cancelled"),
    State.LIFTED: ("⚪", "{}: put back by someone else"),
    State.GONE: ("⚪", "{}: gone from the cluster"),
    State.RETIRED: ("🪦", "{}: retired"),
}
_PHASES = {
    RepairPhase.EVIDENCE: "I am saving the evidence, before the {}.",
    RepairPhase.READY: "The {} is starting.",
    RepairPhase.SENT: "The {} is running.",
    RepairPhase.REBOOTING: "I am waiting for the node to come back from its {}.",
    RepairPhase.DONE: "The {} is done.",
    RepairPhase.FAILED: "The {} failed:",
}
_VERDICTS = {None: "▫️", Verdict.PASS: "✅", Verdict.FAIL: "❌", Verdict.COULD_NOT_RUN: "⚠️"}


def draw_card(view: CardView, slack: SlackSettings) -> Post:
    if not view.drains and not view.leading:
        return simple("⚪ What this card was about has moved to a newer one.")
    call = f"  {mention(slack.mention)}" if slack.mention and _mentions_on_call(view) else ""
    blocks = card_jobs.describe(view, call)
    if view.drains:
        blocks += [{"type": "divider"}] * bool(blocks)
        blocks += _node_part(view, slack, "" if view.leading else call)
    blocks += sections([card_jobs.what_approval_does(view)])
    if view.open:
        blocks.append(context(*_footer(view)))
    return Post(_notification(view, call), blocks + controls(view))


def _notification(view: CardView, call: str) -> str:
    if not view.leading:
        return f"{_heading(view)}{call} {say(view.drains[0].reason, 200)}"
    move = view.leading[0]
    assert move.interruption
    evidence = say(wording.evidence(move.interruption), 200)
    return f"{card_jobs.heading(move)}{call} {evidence}".strip()


def _node_part(view: CardView, slack: SlackSettings, call: str) -> list[Block]:
    return [
        section(_heading(view) + call),
        context(*_facts(view)),
        *sections(
            [
                _what_is_wrong(view),
                _advice(view, slack.command),
                _progress(view),
                _outage(view),
                *card_work.describe(view),
            ]
        ),
        *sections([_limit_warning(view, slack.command)]),
    ]


def group(drains: Sequence[Drain], key: Callable[[Drain], Key]) -> dict[Key, list[str]]:
    groups = defaultdict(list)
    for drain in drains:
        groups[key(drain)].append(drain.node)
    return groups


def _heading(view: CardView) -> str:
    drains = view.open or view.drains
    state = min((drain.state for drain in drains), key=list(State).index)
    nodes = [drain.node for drain in drains if drain.state is state]
    icon, template = HEADINGS[state]
    if len(view.drains) == 1:
        subject = say(literal(nodes[0]), 200)
    elif len(nodes) == len(view.drains):
        subject = count(len(nodes), "node")
    else:
        subject = f"{len(nodes):,} of {len(view.drains):,} nodes"
    if any(drain.blocked for drain in drains):
        icon, template = "⛔", f"{template}, blocked"
    elif state is State.RETURNED and any(drain.waiting for drain in drains):
        icon, template = "⚠️", "{}: uncordoned, but not fit for work"
    elif all(drain.is_parked for drain in drains):
        spare = "a spare" if len(drains) == 1 else "spares"
        template = f"{{}}: {'checked, and ' * (state is State.RETURNED)}parked as {spare}"
    elif state is State.PROPOSED and any(d.severity is Severity.CRITICAL for d in drains):
        icon = "🔴"
    prefix = "[dry run] " if any(drain.dry_run for drain in drains) else ""
    return f"{icon} *{prefix}{template.format(subject)}*"


def _mentions_on_call(view: CardView) -> bool:
    """True if the card must mention on-call: a critical fault or a relapse has no decision yet.

    A roll's approval does not count here, since whoever gave it had not seen the fault.
    """
    relapse = view.request.origin is Origin.RELAPSE
    return any(
        (relapse or drain.severity is Severity.CRITICAL) and not drain.decision
        for drain in view.open
    )


def _facts(view: CardView) -> list[str]:
    racks = sorted({drain.rack for drain in view.drains} - {""})
    kinds = {(drain.gpus, drain.gpu_model) for drain in view.drains}
    gpus, model = kinds.pop() if len(kinds) == 1 else (0, "")
    facts = [
        view.request.cluster,
        f"rack {racks[0]}" if len(racks) == 1 else count(len(racks), "rack") if racks else "",
        f"{gpus}×{model or 'GPU'}" if gpus else "",
        names([drain.node for drain in view.drains]) if len(view.drains) > 1 else "",
    ]
    if view.request.origin in (Origin.PERSON, Origin.CHECK, Origin.BASELINE):
        facts.append(f"proposed by {who(view.request.opened_by)}")
    return [say(fact, 400) for fact in facts]


def _what_is_wrong(view: CardView) -> str:
    causes: dict[str, list[str]] = defaultdict(list)
    drains = sorted(view.open or view.drains, key=lambda drain: -drain.severity.rank)
    for drain in drains:
        if all(drain.reason != fault.summary for fault in drain.faults):
            by = f" ({drain.taken_by})" if drain.taken_by else ""
            the = "The " * bool(drain.failed_check and drain.reason.startswith("check "))
            causes[the + drain.reason + by].append(drain.node)
        for fault in drain.faults:
            causes[_fault(fault, alone=len(view.drains) == 1)].append(drain.node)
    lines = [
        say(text if len(nodes) == len(drains) else f"{names(nodes, 80)}: {text}", 600)
        for text, nodes in causes.items()
    ]
    if view.request.origin is Origin.AFTER_ROLL:
        lines.append("This node was part of a roll.")
        if any(map(awaits_work_by_hand, view.open)):
            lines.append(
                "*Has anyone worked on it?* If so, click Done when the work is finished. "
                "If not, Cancel puts it back as it was."
            )
    if view.request.origin is Origin.AFTER_PATROL:
        lines.append("The patrol had this idle node for a routine check.")
    if view.request.origin is Origin.RELAPSE:
        lines.insert(0, "Someone put this node back in service with its fault still open:")
    return fit(lines, 1000, "more reasons")


def _fault(fault: Fault, *, alone: bool) -> str:
    notes = [fault.severity.value]
    if fault.name not in fault.summary and fault.name != without_readings(fault.summary):
        notes.append(literal(fault.name))
    if fault.flaps and alone:
        notes.append(f"{'flapping: ' * fault.is_flapping}it has come {fault.flaps + 1:,} times")
    elif fault.count > 1 and alone:
        notes.append(count(fault.count, "incident" if fault.kind == "xid" else "alert"))
    if not fault.firing:
        notes.append("no longer firing")
    gpu = fault.gpu.label
    where = f"{gpu}: " if gpu and gpu not in fault.summary else ""
    trend = f" · {fault.trend}" if fault.trend else ""
    return f"{where}{fault.summary}{trend}  ({', '.join(notes)})"


def _advice(view: CardView, command: str) -> str:
    if len(view.drains) > 1 or not view.open or view.open[0].is_mending:
        return ""
    drain, past, lines = view.open[0], view.past, []
    if (repair := past.repair) and repair.closed_at:
        after = duration(drain.opened_at - repair.closed_at)
        how = f" ({', '.join(repair.repairs)})" if repair.repairs else ""
        what = repair.faults[0].summary
        lines.append(
            f"↩️ The node came back from repair{how} only {after} before this. That was for: {what}"
        )
    if past.calls_for_rma:
        rma = literal(f"{command} rma {drain.node}")
        lines.append(f"🔁 Repairs have not held. Stop rebooting and start an RMA: {rma}")
    elif not drain.repairs and (
        step := next((f.next_step for f in drain.faults if f.next_step), "")
    ):
        lines.append(f"What to do: {step}")
    return "\n".join(say(line, 400) for line in lines)


def _progress(view: CardView) -> str:
    """Describe each node's progress. Blockers come first, since a person must read them."""
    many = len(view.drains) > 1
    blocked: dict[str, list[str]] = defaultdict(list)
    for drain in view.open:
        for cause in drain.blocked:
            blocked[cause].append(drain.node)
    lines = [
        f"⛔ {say(f'{names(nodes, 80)}: {cause}' if many else capitalised(cause), 500)}"
        for cause, nodes in blocked.items()
    ]
    states = {drain.state for drain in view.drains}
    for (state, text), nodes in group(
        view.drains, lambda d: (d.state, _drain_status(d, view))
    ).items():
        if len(states) > 1 or (text and len(nodes) < len(view.drains)):
            lines.append(say(f"{names(nodes, 80)}: {state.words}. {text}", 500))
        elif text:
            lines.append(say(text, 700))
    if not many and view.drains[0].checks:
        checks = [_check(run) for run in view.drains[0].checks[:12]]
        # A phone has room for three, and would otherwise part a name from its mark.
        lines += ["   ".join(checks[start : start + 3]) for start in range(0, len(checks), 3)]
    return fit(lines, 1500, "more; see status")


def _drain_status(drain: Drain, view: CardView) -> str:
    if not drain.state.is_open:
        return _how_it_ended(drain)
    parts = [_who_decided(drain)]
    if drain.phase is DrainPhase.EMPTYING:
        parts.append(deadline_of(drain))
        if drain.postponed_to and drain.postponed_to > view.now:
            parts.append(f"Nothing is stopped before {when(drain.postponed_to)}.")
    if drain.state is State.ADOPTED:
        parts += _about_their_drain(drain, view.now)
    if (repair := drain.repair) and drain.state is State.OUT_OF_SERVICE:
        parts.append(_PHASES[repair.phase].format(repair.action))
        parts += [f"{repair.finding}."] * (repair.phase is RepairPhase.FAILED)
    if drain.is_mending:
        parts.append("I am repairing it by myself, and will call if that fails.")
    if drain.ending:
        parts.append("It is going back into service.")
    # While the cluster cannot be read, what the drain last waited for is not what holds it up.
    parts += [drain.waiting] * (not view.standing.error)
    return " ".join(filter(None, parts))


def _who_decided(drain: Drain) -> str:
    if drain.decision:
        return drain_wording.decided(drain.decision)
    return drain_wording.approved(drain.approval) if drain.approval else ""


def _how_it_ended(drain: Drain) -> str:
    """The outcome mostly names whoever brought it about. A first release's drain has none."""
    is_named = drain.decision and drain.decision.by in drain.outcome
    by = "" if is_named or not drain.decision else _who_decided(drain)
    note = drain.note and f"📝 {drain.note}"
    return " ".join(filter(None, (by, drain.outcome or drain.waiting, note)))


def _about_their_drain(drain: Drain, now: float) -> Iterator[str]:
    if drain.plan or not objection(Action.APPROVE, drain):
        moves = "I only move its jobs" if drain.plan else "Approve only moves its jobs"
        yield f"{moves}, and the other person's reason stays on the node."
    if drain.out_since and now - drain.out_since > 3600:
        yield f"It has been out for {duration(now - drain.out_since)}."


def deadline_of(drain: Drain) -> str:
    if drain.extended_to:
        return f"A job's owner asked for more time, and has until {when(drain.extended_to)}."
    if drain.deadline_at:
        return f"The deadline is {when(drain.deadline_at)}."
    return "There is no deadline."


def _check(run: CheckRun) -> str:
    icon = "⏳" if run.started_at and not run.verdict else _VERDICTS[run.verdict]
    return f"{icon} {say(run.name)}"


def _limit_warning(view: CardView, command: str) -> str:
    """Return a warning for an adopted node's card if the nodes that are out fill every slot."""
    status = view.standing
    adopted = any(drain.state is State.ADOPTED for drain in view.open)
    if status.error or not adopted or not 0 < status.slots <= status.used:
        return ""
    return (
        f"⚠️ *{limits.usage(status.used, status.slots)},* so new drains will queue. Use "
        f"`{command} return NODES` for repaired nodes, and `{command} retire NODES REASON` for "
        "those that are gone for good. Or raise the limit, which is the setting `max_out`."
    )


def _footer(view: CardView) -> list[str]:
    """The line above the buttons. It repeats the node, since a phone may not show the heading."""
    status, past = view.standing, view.past
    same_gpu = f", {past.same_gpu} for this GPU" * bool(past.same_gpu)
    is_counted = status.slots and not status.error
    return [
        f"*{say(names([drain.node for drain in view.open], 60), 300)}*",
        _spares(view),
        limits.usage(status.used, status.slots) if is_counted else "",
        f"out {count(past.times_out, 'time')} before in 30 days{same_gpu}" * bool(past.times_out),
        "the bot is paused" if view.pause else "",
        "dry run: the cluster is not touched" if view.open[0].dry_run else "",
    ]


def _outage(view: CardView) -> str:
    if not (view.standing.error and view.open):
        return ""
    text = f"⚠️ I cannot read {view.request.cluster}, so nothing moves until it answers."
    return say(f"{text} {view.standing.error}", 500)


def _spares(view: CardView) -> str:
    if taken := [drain.spare for drain in view.open if drain.spare]:
        text = "spares {} take their places" if len(taken) > 1 else "spare {} takes its place"
        return say(text.format(names(taken)))
    jobs = [job for job in cost.jobs_on(view.open) if not job.work.protected]
    if view.spares is None or not jobs:
        return ""
    state = "powered off" if any(job.next_run.wakes_in for job in jobs) else "ready"
    if view.spares:
        text = "spares {} are {}" if len(view.spares) > 1 else "spare {} is {}"
        return say(text.format(names(view.spares), state))
    idle = [name for job in jobs for name in job.next_run.idle_nodes]
    but = f", but {names(idle)} {'stand' if len(idle) > 1 else 'stands'} idle" if idle else ""
    return say(f"no spare is ready{but}")
