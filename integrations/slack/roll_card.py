"""A roll's one card: its plan, and then its progress."""

from collections import defaultdict
from collections.abc import Sequence

from pydantic import BaseModel

from bot.config import Policy
from bot.desk.rolls import is_untouched
from bot.lifecycle import State
from bot.model import DONE, RETIRE, Drain, Forecast, Roll, Rolling, Way
from bot.prose import count, duration, literal, some, when
from integrations.slack.blocks import (
    Block,
    Post,
    button,
    context,
    fit,
    names,
    say,
    section,
    sections,
)
from integrations.slack.card_prices import priced

ROLL = "roll"
_ICONS = {
    Rolling.PROPOSED: "🗓️",
    Rolling.RUNNING: "🔄",
    Rolling.PAUSED: "⏸️",
    Rolling.HALTED: "⛔",
    Rolling.FINISHED: "✅",
}
_VERBS = {
    Rolling.PROPOSED: ("approve", "deny"),
    Rolling.RUNNING: ("pause", "abort"),
    Rolling.PAUSED: ("resume", "abort"),
    Rolling.HALTED: ("resume", "abort"),
}
_STYLES = {"approve": "primary", "resume": "primary", "done": "primary", "abort": "danger"}
_MOST_NAMED, _BAR = 100, 12


class RollTicket(BaseModel):
    roll: int
    drains: list[int] = []


def draw_roll(roll: Roll, drains: Sequence[Drain], policy: Policy) -> Post:
    what = "Scale down" if roll.recipe.action == RETIRE else "Roll"
    title = f"{'[dry run] ' * roll.dry_run}{what} {count(roll.total, 'node')}"
    ending = "?" if roll.state is Rolling.PROPOSED else f": {roll.state}"
    heading = f"{_ICONS.get(roll.state, '⚪')} *{title}{ending}*  {say(roll.reason, 300)}"
    if roll.state is Rolling.PROPOSED:
        body = [_plan(roll, policy), _estimate(roll, policy)]
    else:
        body = [progress(roll), _in_turn(drains), say(roll.said)]
    blocks = [section(heading), context(*_facts(roll)), *sections([*body, _left_out(roll)])]
    if buttons := _buttons(roll, drains):
        blocks.append({"type": "actions", "elements": buttons})
    return Post(heading, blocks)


def _facts(roll: Roll) -> list[str]:
    recipe = roll.recipe
    targets = [f"target {key} {literal(value)}" for key, value in recipe.expect.items()]
    action = "by hand" if recipe.action == DONE else recipe.action
    return [say(fact) for fact in (roll.cluster, f"action: {action}", *targets)]


def _plan(roll: Roll, policy: Policy) -> str:
    recipe, forecast = roll.recipe, roll.forecast
    if not forecast:
        return "Reading the nodes' jobs, to make a plan."
    pace = "One rack at a time" if recipe.by_rack else f"Up to {forecast.at_once:,} at once"
    if recipe.at_once and recipe.at_once > forecast.at_once:
        pace += f" (not {recipe.at_once:,}: the limits leave room for real faults)"
    if recipe.action == RETIRE:
        lines = [f"*Nodes,* the cheapest to empty: {say(names(roll.pending, 600), 900)}"]
        steps = "drain, then retire"
    else:
        first = say(some([literal(node) for node in roll.pending], 4), 400)
        lines = [f"*Order:* {forecast.idle:,} idle first, then whose jobs end soonest: {first}"]
        work = "wait for your “Done”" if recipe.action == DONE else recipe.action
        steps, pace = f"drain, {work}, check, return", f"{pace}, after one canary"
    jobs = "No job is stopped: each is left to finish."
    if recipe.plan.deadline is not None:
        jobs = (
            f"Jobs still running after {duration(recipe.plan.deadline)} *are stopped*, within "
            "`max_loss`."
        )
    if recipe.plan.way is Way.CHECKPOINT:
        moved = f"Jobs that opted in ({forecast.checkpointed:,} now) checkpoint and are moved."
        jobs = f"{moved} {jobs.replace('No job', 'No other job')}"
    return "\n".join([*lines, f"*Pace:* {pace}. Each: {steps}.", f"*Work:* {jobs}"])


def _estimate(roll: Roll, policy: Policy) -> str:
    if not (forecast := roll.forecast):
        return ""
    if not forecast.at_once:
        return (
            "⚠️ *No slot is free for it.* It would wait until nodes return, or `max_out` is raised."
        )
    if roll.recipe.action == RETIRE:
        basis = f", and costs {priced(forecast.gpu_hours, policy.gpu_hour_cost)}"
    else:
        basis = f", at {duration(roll.recipe.work)} a node"
    lines = [f"*Estimate:* about {duration(forecast.seconds)}{basis}.{_open_ended(forecast)}"]
    quicker = []
    if forecast.wider < 0.9 * forecast.seconds:
        wide = f"`at-once={2 * forecast.at_once}`, if `max_out` allows"
        quicker.append(f"{wide}: {duration(forecast.wider)}")
    if roll.recipe.plan.deadline is None and (
        forecast.open_ended or forecast.with_deadline < 0.9 * forecast.seconds
    ):
        deadline = duration(policy.drain_deadline).replace(" ", "")
        quicker.append(
            f"`deadline={deadline}`, which stops jobs: {duration(forecast.with_deadline)}"
        )
    if quicker:
        lines.append(f"*To shorten it:* {'; or '.join(quicker)}.")
    return "\n".join(lines)


def _open_ended(forecast: Forecast) -> str:
    if not forecast.open_ended:
        return ""
    return f" Unknown for {count(forecast.open_ended, 'node')} whose jobs have no time limit."


def progress(roll: Roll) -> str:
    filled = _BAR * roll.done // max(roll.total, 1)
    text = f"{'▰' * filled}{'▱' * (_BAR - filled)}  *{roll.done:,} of {roll.total:,} done*"
    if roll.closed_at is None:
        text += f", {len(roll.taken):,} in their turn, {len(roll.pending):,} to go."
    if roll.state is Rolling.RUNNING and (forecast := roll.forecast):
        if not (roll.taken or forecast.at_once):
            return f"{text} It waits for a free slot."
        text += say(
            f" Estimated finish: {when(forecast.at + forecast.seconds)}.{_open_ended(forecast)}"
        )
    return text


def _in_turn(drains: Sequence[Drain]) -> str:
    stages = defaultdict(list)
    for drain in drains:
        stages[_stage(drain)].append(drain.node)
    return fit([say(f"{stage}: {names(nodes, 300)}") for stage, nodes in stages.items()], 2000)


def _stage(drain: Drain) -> str:
    if _awaits_done(drain):
        return "🙋 Empty, and yours to work on"
    if drain.repair and drain.repair.is_running:
        return f"🛠️ {drain.repair.action.capitalize()}"
    if drain.state is State.DRAINING and not drain.ending:
        return "⏬ Waiting for jobs"
    return (
        "🧪 Checking" if drain.state is State.VALIDATING else f"⏳ {drain.state.words.capitalize()}"
    )


def _awaits_done(drain: Drain) -> bool:
    return drain.state is State.OUT_OF_SERVICE and DONE in drain.next_steps and bool(drain.repairs)


def _left_out(roll: Roll) -> str:
    causes = defaultdict(list)
    for node, why in roll.left_out.items():
        causes[why].append(node)
    lines = [say(f"• {names(nodes, 150)} {why}", 400) for why, nodes in causes.items()]
    return f"*Left out:*\n{fit(lines, 1500)}" if lines else ""


def _buttons(roll: Roll, drains: Sequence[Drain]) -> list[Block]:
    def control(verb: str, text: str = "", chosen: Sequence[Drain] = ()) -> Block:
        ticket = RollTicket(roll=roll.id, drains=[drain.id for drain in chosen])
        label = text.format(len(chosen)) or verb.capitalize()
        return button(f"{ROLL}:{verb}", label, ticket.model_dump_json(), _STYLES.get(verb, ""))

    verbs = [verb for verb in _VERBS.get(roll.state, ()) if roll.forecast or verb != "approve"]
    ready = [drain for drain in drains if _awaits_done(drain)][:_MOST_NAMED]
    slow = [d for d in drains if d.state is State.DRAINING and is_untouched(d)][:_MOST_NAMED]
    return [
        *([control("done", "Done ({} empty)", ready)] if ready else []),
        *map(control, verbs),
        *([control("skip", "Skip ({} waiting for jobs)", slow)] if slow else []),
    ]
