"""Carry out a command or a form that names too many nodes for one transaction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from bot.drains.rules import Result
from bot.ledger import Ledger, Transactions
from bot.model import Actor, Declined, Place
from handlers.slack.context import explain
from integrations.slack.blocks import names

# One transaction for this many nodes holds the event loop for about a tenth of a second.
AT_ONCE = 500
Act = Callable[[Ledger, Sequence[Place]], Result]


@dataclass
class Tally(Result):
    failed: list[str] = field(default_factory=list)
    """Those sentences of `passed_over` that tell of an error, and not of a refusal."""


async def carry_out(
    transactions: Transactions, actor: Actor, places: Sequence[Place], act: Act
) -> Tally:
    """Act on all of the nodes or none, unless they are more than `AT_ONCE`.

    In that case each part succeeds or fails alone, and the tally names the parts that failed.
    """
    if len(places) <= AT_ONCE:
        with transactions.open(actor) as ledger:
            result = act(ledger, places)
        return Tally(result.done, result.passed_over)
    cards: dict[str, int] = {}

    def act_on(transactions: Transactions, part: Sequence[Place]) -> Result | Exception:
        try:
            with transactions.open(actor) as ledger:
                ledger.cards_to_continue = so_far = dict(cards)
                result = act(ledger, part)
        except Exception as error:
            return error
        cards.update(so_far)
        return result

    parts = _split(places)
    return _add_up(parts, await transactions.in_parts(parts, act_on, is_awaited=True))


def _split(places: Sequence[Place]) -> list[list[Place]]:
    """No part spans two clusters, since a person may be an approver in only one of them."""
    clusters = (list(group) for _, group in groupby(sorted(places), lambda place: place.cluster))
    return [each[at : at + AT_ONCE] for each in clusters for at in range(0, len(each), AT_ONCE)]


def _add_up(parts: Sequence[Sequence[Place]], results: Sequence[Result | Exception]) -> Tally:
    """Raise the first part's error if no part has succeeded."""
    if isinstance(results[0], Exception) and all(isinstance(each, Exception) for each in results):
        raise results[0]
    tally = Tally()
    for part, result in zip(parts, results, strict=True):
        if isinstance(result, Result):
            tally.done += result.done
            tally.passed_over += result.passed_over
        else:
            said = f"For {names([place.node for place in part])}: {explain(result)}"
            (tally.passed_over if isinstance(result, Declined) else tally.failed).append(said)
    # A long reply is cut at its end, so the errors come first.
    tally.passed_over[:0] = tally.failed
    return tally
