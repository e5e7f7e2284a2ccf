"""Clicks on a card."""

from collections.abc import Callable, Sequence

from slack_bolt.async_app import AsyncAck, AsyncApp

from bot.desk import closing, deciding
from bot.desk.rules import Action, Result, sort_out
from bot.ledger import Ledger
from bot.model import Drain, Shown
from bot.prose import some
from handlers.slack.desk import Body, SlackDesk, attempt
from integrations.slack.blocks import simple
from integrations.slack.controls import LABELS, Ticket
from integrations.slack.forms import ASKING, reason_form

_WITH_A_PLAN = {Action.APPROVE: deciding.approve, Action.REPLAN: deciding.replan}
_AT_ONCE: dict[Action, Callable[[Ledger, Sequence[Drain], Shown], Result]] = {
    Action.CORDON: deciding.cordon,
    Action.DENY: deciding.deny,
    Action.TAKE_OVER: deciding.take_over,
    Action.CANCEL: closing.cancel,
    Action.RETURN: closing.return_to_service,
}


def register(app: AsyncApp, desk: SlackDesk) -> None:
    async def clicked(ack: AsyncAck, body: Body) -> None:
        def tell(sentence: str) -> None:
            desk.api.reply_privately(body["response_url"], simple(sentence))

        attempt(lambda: _click(desk, body, tell), tell)
        await ack()

    for action in (*LABELS, Action.REPLAN):
        app.action(action.value)(clicked)


def _click(desk: SlackDesk, body: Body, tell: Callable[[str], None]) -> None:
    control = body["actions"][0]
    action = Action(control["action_id"])
    ticket = Ticket.model_validate_json(control.get("selected_option", control)["value"])
    with desk.bot.books.open(desk.actor(body)) as ledger:
        drains = ledger.store.drains.of_request(ticket.shown.request)
        if action in _WITH_A_PLAN:
            assert ticket.plan
            result = _WITH_A_PLAN[action](ledger, drains, ticket.plan, ticket.shown)
        elif action in _AT_ONCE:
            result = _AT_ONCE[action](ledger, drains, ticket.shown)
        else:
            result = sort_out(ledger, action, drains, ticket.shown)
    if action in ASKING:
        desk.api.open_form(body["trigger_id"], reason_form(action, result.done, ticket.shown))
    elif result.passed_over:
        tell(f"Done for {len(result.done):,} of the nodes. {some(result.passed_over, 3, ' ')}")
