"""Carry out a command or a form that names too many nodes for one transaction."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from bot.drains.rules import Result
from bot.ledger import Ledger, Transactions
from bot.model import Actor, Declined, Place
from bot.prose import some
from handlers.slack.context import explain
from integrations.slack.blocks import names

# One transaction for this many nodes holds the event loop for 0.1 to 0.2 s.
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

    def commit(transactions: Transactions, part: Sequence[Place]) -> Result | Exception:
        try:
            with transactions.open(actor) as ledger:
                ledger.cards_to_continue = so_far = dict(cards)
                result = act(ledger, part)
        except Exception as error:
            return error
        cards.update(so_far)
        return result

    ordered = sorted(places)
    parts = [ordered[at : at + AT_ONCE] for at in range(0, len(ordered), AT_ONCE)]
    return _add_up(parts, await transactions.in_parts(parts, commit, is_awaited=True))


def _add_up(parts: Sequence[Sequence[Place]], results: Sequence[Result | Exception]) -> Tally:
    """Raise an error if no part has succeeded. A long reply is cut, so whole parts come first."""
    if not (good := [each for each in results if isinstance(each, Result)]):
        errors = (each for each in results if isinstance(each, Exception))
        if failure := next((each for each in errors if not isinstance(each, Declined)), None):
            raise failure
        refusals = Counter(map(str, results))
        raise Declined(some([why for why, _ in refusals.most_common()], 2, " "))
    failed, refused = list[str](), list[str]()
    for part, result in zip(parts, results, strict=True):
        if isinstance(result, Exception):
            said = f"For {_names(part)}: {explain(result)}"
            (refused if isinstance(result, Declined) else failed).append(said)
    passed_over = [why for each in good for why in each.passed_over]
    done = [drain for each in good for drain in each.done]
    return Tally(done, failed + refused + passed_over, failed)


def _names(places: Sequence[Place]) -> str:
    return " and ".join(
        f"{names([place.node for place in places if place.cluster == cluster])} in {cluster}"
        for cluster in sorted({place.cluster for place in places})
    )
