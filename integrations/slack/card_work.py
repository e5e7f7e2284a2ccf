"""The part of a card that says whose work is on the nodes, and what a drain will do to it."""

from collections import defaultdict

from bot import cost
from bot.lifecycle import State
from bot.model import Drain, Way, Workload
from bot.prose import count, duration, some, who
from bot.views import CardView
from integrations.slack.blocks import fit, say

_SHOWS_WORK = (State.PROPOSED, State.QUEUED, State.CORDONED, State.DRAINING)


def describe(view: CardView) -> list[str]:
    drains = [drain for drain in view.open if drain.state in _SHOWS_WORK]
    if not drains:
        return []
    jobs = {work.job: (work, drain) for work, drain in reversed(view.work) if not work.replaceable}
    lines = [_line(view, work, drain) for work, drain in reversed(jobs.values())]
    if services := [work.label for work, _ in view.work if work.replaceable]:
        lines.insert(
            0,
            say(
                f"{count(len(services), 'replica')} of services, moved at once: {some(services, 2)}"
            ),
        )
    if any(drain.work is None for drain in drains):
        lines.insert(
            0,
            "unknown: the scheduler has not answered. Work that is not listed is left alone "
            "until the deadline.",
        )
    if not lines:
        return ["*Running here:* nothing."]
    running = "*Running here:*" + (" " if len(lines) == 1 else "\n") + fit(lines, 1800)
    undecided = any(drain.plan is None for drain in drains)
    return [running, _warnings(view), _on_approval(view) if undecided else ""]


def _warnings(view: CardView) -> str:
    labels = defaultdict(list)
    for work, _ in view.work:
        for warning in work.warnings:
            labels[warning].append(work.label)
    lines = [f"⚠️ {say(f'{some(found, 2)}: {warning}', 400)}" for warning, found in labels.items()]
    return fit(lines, 1200, "more warnings")


def _line(view: CardView, work: Workload, drain: Drain) -> str:
    gpus = "GPUs unknown" if work.gpus is None else count(work.gpus, "GPU")
    parts = [
        work.title,
        who(view.settings.owners[work.owner]) if work.owner in view.settings.owners else work.owner,
        f"{gpus} on {len(work.nodes):,} nodes" if len(work.nodes) > 1 else gpus,
        f"running for {duration(view.now - work.started_at)}" if work.started_at else "",
        f"ends within {duration(work.ends_by - view.now)}" if work.ends_by else "",
    ]
    return (
        f"{say(', '.join(filter(None, parts)), 400)}\n      ↳ {say(_fate(view, work, drain), 300)}"
    )


def _fate(view: CardView, work: Workload, drain: Drain) -> str:
    policy, plan = view.settings.policy, drain.plan or view.recommended
    if work.stopping:
        return "stopping"
    if work.protected:
        forced = "force_at_deadline" if policy.force_at_deadline else "only Force"
        return f"protected: it {work.protected}, so {forced} stops it"
    lost = f"a stop now loses about {cost.loss(work, drain, view.now):,.0f} GPU-h"
    if plan.deadline is None:
        return f"left to finish; {lost}"
    deadline = drain.deadline_at or view.now + plan.deadline
    if plan.way is Way.STOP:
        return f"requeued at once; {lost}"
    if work.ends_by and work.ends_by <= deadline:
        return f"ends before the deadline; {lost}"
    at_deadline = cost.loss(work, drain, deadline)
    if at_deadline > policy.max_loss and not policy.force_at_deadline:
        return (
            f"at the deadline I ask again, as it would lose about {at_deadline:,.0f} GPU-h; {lost}"
        )
    return f"preempted at the deadline, losing about {at_deadline:,.0f} GPU-h; {lost}"


def _on_approval(view: CardView) -> str:
    plan = view.recommended
    if plan.way is Way.STOP:
        return "*Approve* closes it to new work and stops the work now."
    assert plan.deadline is not None
    return (
        "*Approve* closes it to new work and lets the work finish, for up to "
        f"{duration(plan.deadline)}."
    )
