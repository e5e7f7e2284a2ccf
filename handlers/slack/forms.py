"""Handles submitted forms, and the node search in the proposal form.

A submit handler returns the error to show on the form, or "" to close the form.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from slack_bolt.async_app import AsyncAck, AsyncApp

from bot.drains import approving, closing
from bot.drains.rules import Action, Result
from bot.fleet import NotRead
from bot.ledger import Ledger
from bot.lifecycle import State
from bot.model import Declined, Place, ShownCard
from bot.prose import count, some, with_names
from handlers.slack import many_nodes
from handlers.slack.context import Body, SlackContext, attempt, explain
from handlers.slack.many_nodes import Tally
from handlers.slack.provenance import require_known_form
from integrations.slack.blocks import Block, option
from integrations.slack.forms import ASKING, NODES, PROPOSE, REASON

MAX_OPTIONS, MAX_VALUE = 50, 150
_WITH_A_REASON = {
    Action.FALSE_ALARM: closing.false_alarm,
    Action.OVERRIDE: approving.override,
    Action.FORCE: approving.force,
}


def register(app: AsyncApp, desk: SlackContext) -> None:
    ctx = desk

    def on_submit(callback_id: str, handle: Callable[[SlackContext, Body], Awaitable[str]]) -> None:
        @app.view(callback_id)
        async def submitted(ack: AsyncAck, body: Body) -> None:
            try:
                problem = await handle(ctx, body)
            except Exception as error:
                problem = explain(error)
            if problem:
                problem = with_names(problem, ctx.bot.store.people.names())
                await ack(response_action="errors", errors={REASON: problem})
            else:
                await ack()

    on_submit(PROPOSE, _propose)
    for action in ASKING:
        on_submit(action.value, _give_reason)

    @app.options(NODES)
    async def search(ack: AsyncAck, body: Body) -> None:
        await ack(options=attempt(lambda: _search(ctx, body), lambda _: []))


def _field(body: Body, name: str) -> Body:
    return dict(body["view"]["state"]["values"].get(name, {}).get(name, {}))


async def _propose(ctx: SlackContext, body: Body) -> str:
    chosen = _field(body, NODES).get("selected_options") or []
    try:
        places = {
            place for each in chosen for place in ctx.bot.fleet.select(each["value"], loosely=True)
        }
    except NotRead:
        raise Declined(
            "The clusters have not been read yet. Send this again in a moment."
        ) from None
    if not places:
        raise Declined("Choose at least one node.")
    reason = _field(body, REASON).get("value") or ""

    def act(ledger: Ledger, part: Sequence[Place]) -> Result:
        return approving.propose(ledger, ctx.bot.fleet, part, reason)

    result = await many_nodes.carry_out(ctx.bot.transactions, ctx.actor(body), list(places), act)
    return _about_failures(result) if result.done else some(result.passed_over, 2, " ")


def _about_failures(result: Tally) -> str:
    if not result.failed:
        return ""
    done = f"That is done for {count(len(result.done), 'node')}."
    return f"{done} {some(result.failed, 2, ' ')}"


async def _give_reason(ctx: SlackContext, body: Body) -> str:
    require_known_form(ctx, body)
    action, reason = Action(body["view"]["callback_id"]), _field(body, REASON).get("value") or ""
    shown = ShownCard.model_validate_json(body["view"]["private_metadata"])
    on_card = ctx.bot.store.drains.places_of_request(shown.request)

    def act(ledger: Ledger, part: Sequence[Place]) -> Result:
        in_part = set(part)
        drains = ledger.store.drains.among([id for id, at in on_card.items() if at in in_part])
        if action is not Action.DENY:
            return _WITH_A_REASON[action](ledger, drains, reason, shown)
        denied = [drain for drain in drains if drain.state is State.DENIED]
        return approving.note(ledger, denied, reason) if reason.strip() else Result()

    places = list(set(on_card.values()))
    result = await many_nodes.carry_out(ctx.bot.transactions, ctx.actor(body), places, act)
    return _about_failures(result)


def _search(ctx: SlackContext, body: Body) -> list[Block]:
    ctx.actor(body)  # Raises Declined for a guest from another workspace.
    fleet, text = ctx.bot.fleet, body["value"].strip()
    options = [
        option(f"{place.node} ({place.cluster})", "/".join(place))
        for place in fleet.search(text, MAX_OPTIONS)
    ]
    with suppress(Declined, NotRead):
        if len(places := fleet.select(text, loosely=True)) > 1 or not options:
            options.insert(0, option(f"{count(len(places), 'node')}: {text}", text))
    return [each for each in options if len(each["value"]) <= MAX_VALUE]
