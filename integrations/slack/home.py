"""The Home tab: on-call's hand-over page."""

import logging
from collections import Counter, defaultdict
from contextlib import nullcontext
from itertools import islice

from bot.core import Bot
from bot.drains.rules import Action, objection
from bot.ledger import Ledger
from bot.lifecycle import State
from bot.model import Actor, Drain, Origin, Role, ShownCard, SpareState, revised
from bot.prose import count, duration, some, when
from bot.reports import waiting
from bot.reports.digest import is_out
from bot.reports.interruptions import awaiting_answer
from bot.units import MINUTE
from bot.worker import NEVER, Worker
from integrations.slack import questions, reports
from integrations.slack.api import SlackApi, SlackError
from integrations.slack.blocks import Block, context, fit, label, names, say, section, sections
from integrations.slack.card import HEADINGS
from integrations.slack.controls import ButtonValue, action_button
from integrations.slack.drawing import card_of
from integrations.slack.settings import SlackSettings
from integrations.slack.stamps import stamp_blocks

log = logging.getLogger(__name__)

MOST_CARDS, MOST_OUT = 5, 25
_MOST_RETURNED = 100
# A card with more nodes takes too long to draw at each refresh, so it is left to the channel.
LARGEST_CARD = 500
# Slack takes 100 blocks in a tab, and the rest of the page needs up to 37.
_BLOCKS_FOR_CARDS = 62
# Slack does not say when the tab is closed, so it is kept fresh for this long.
WATCHED_FOR, REFRESH = 15 * MINUTE, 3.0
_DIVIDER: Block = {"type": "divider"}


def draw_home(bot: Bot, slack: SlackSettings, viewer: Actor, notice: str = "") -> Block:
    store, now, drains = bot.store, bot.clock(), bot.store.drains.open()
    mutes = [reports.mute_line(mute) for mute in store.mutes.active(now)]
    out = [drain for drain in drains if is_out(drain)]
    queued = [drain for drain in drains if drain.state is State.QUEUED]
    blocks = [
        *sections([notice and f"⚠️ {say(notice)}", fit(reports.banners(store, now), 2500)]),
        *_waiting(bot, slack, viewer, drains),
        _header(
            "[dry run] " * bot.site.dry_run
            + (f"Out: {count(len(out), 'node')}" if out else "No node is out")
        ),
        *_out(bot, viewer, out),
        *sections(
            [fit(reports.drain_lines(queued, now), 1500), reports.retired(store, slack.command)]
        ),
        _header("Limits and spares"),
        *sections(
            [fit([_cluster(bot, name) for name in bot.site.clusters], 2800), fit(mutes, 2000)]
        ),
        context(say(f"As of {when(now)}"), f"`{slack.command} help` lists the commands"),
    ]
    return {"type": "home", "blocks": stamp_blocks(blocks, store.editions.latest())}


def _header(text: str) -> Block:
    return {"type": "header", "text": label(text, 150)}


def _waiting(bot: Bot, slack: SlackSettings, viewer: Actor, drains: list[Drain]) -> list[Block]:
    """Draw the cards that need a person, in full: an approval covers only what was shown."""
    store = bot.store
    if viewer.role < Role.APPROVER:
        jobs = [reports.job_line(move) for move in awaiting_answer(store)]
        return sections([fit(jobs, 1500, "more jobs")])
    requests = [
        number
        for number in waiting.cards(store, drains)
        if viewer.may_approve_in(store.requests[number].cluster)
    ]
    title = f"Waiting for you: {len(requests):,}" if requests else "Nothing waits for you"
    return [_header(title), *_cards(bot, slack, requests)]


def _cards(bot: Bot, slack: SlackSettings, requests: list[int]) -> list[Block]:
    blocks: list[Block] = []
    rest = len(requests)
    for number in islice((each for each in requests if _is_quick_to_draw(bot, each)), MOST_CARDS):
        try:
            card = card_of(bot, bot.store.requests[number], revised(slack, mention=None))
        except Exception:  # The sender meets the same error, and reports it.
            continue
        if len(blocks) + len(card.blocks) >= _BLOCKS_FOR_CARDS:
            break
        rest -= 1
        asking = questions.on_every_button(card.blocks, _subject(bot, number))
        blocks += [{k: v for k, v in each.items() if k != "block_id"} for each in asking]
        blocks.append(_DIVIDER)
    if rest:
        more = f"…and {rest:,} more" if blocks else f"See {count(rest, 'card')}"
        blocks.append(context(f"{more} in the channel"))
    return blocks


def _is_quick_to_draw(bot: Bot, request_id: int) -> bool:
    is_a_roll = bot.store.requests[request_id].origin is Origin.ROLL
    return is_a_roll or bot.store.drains.count_of(request_id) <= LARGEST_CARD


def _subject(bot: Bot, request_id: int) -> str:
    request = bot.store.requests[request_id]
    if request.origin in (Origin.ROLL, Origin.STORM):
        return f"the {request.origin} in {request.cluster}"
    jobs = [move.work.job_title for move in bot.store.moves.of_request(request_id)]
    return some(jobs + [drain.node for drain in bot.store.drains.of_request(request_id)])


def _out(bot: Bot, viewer: Actor, drains: list[Drain]) -> list[Block]:
    now = bot.clock()

    def summary(drain: Drain) -> tuple[int, State, str, str]:
        # Without their ages, a roll's nodes share a few lines.
        age = "" if drain.roll_id else f"Out for {duration(now - (drain.out_since or drain.since))}"
        facts = (age or "In a roll", *reports.who_and_notes(drain))
        return drain.request_id, drain.state, drain.reason, "  ·  ".join(facts)

    groups: dict[tuple[int, State, str, str], list[Drain]] = defaultdict(list)
    for drain in sorted(drains, key=lambda drain: (bool(drain.roll_id), drain.out_since or now)):
        groups[summary(drain)].append(drain)
    blocks = []
    for (_, state, reason, facts), alike in list(groups.items())[:MOST_OUT]:
        where = f"{names([drain.node for drain in alike], 120)} in {alike[0].cluster}"
        text = f"{HEADINGS[state][0]} {say(where, 400)}, *{state.words}*: {say(reason, 300)}"
        blocks.append(section(f"{text}\n{say(facts, 500)}") | _return_button(bot, viewer, alike))
    if rest := sum(map(len, list(groups.values())[MOST_OUT:])):
        blocks.append(context(f"…and {rest:,} more; `drainbot status` lists them all"))
    return blocks


def _return_button(bot: Bot, viewer: Actor, alike: list[Drain]) -> Block:
    drains = [d for d in alike[:_MOST_RETURNED] if not (d.roll_id or objection(Action.RETURN, d))]
    if not (drains and viewer.may_approve_in(drains[0].cluster)):
        return {}
    request = bot.store.requests[drains[0].request_id]
    shown = ShownCard(request=request.id, revision=request.revision, at=int(bot.clock()))
    value = ButtonValue(shown=shown, drains=[drain.id for drain in drains])
    control = action_button(Action.RETURN, drains, value, bot.site.clusters[request.cluster])
    return {"accessory": questions.naming(control, some([drain.node for drain in drains]))}


def _cluster(bot: Bot, name: str) -> str:
    spare_slots = Counter(slot.state for slot in bot.store.spare_slots.of_cluster(name))
    spares = (
        f". {spare_slots[SpareState.PARKED]} of {spare_slots.total()} spares are parked."
        if spare_slots
        else ""
    )
    return reports.cluster_line(bot.store.cluster_statuses.of(name)) + spares


class Homes(Worker):
    """Publishes the Home tab for whoever has it open. It is drawn at each opening, never stored."""

    def __init__(self, bot: Bot, api: SlackApi, slack: SlackSettings) -> None:
        super().__init__(bot.clock)
        self._bot, self._api, self._slack = bot, api, slack
        self._viewers: dict[Actor, float] = {}
        self._notices: dict[Actor, str] = {}
        self._due: dict[Actor, float] = {}
        bot.transactions.listeners.append(self._notice)

    def show(self, viewer: Actor, notice: str = "") -> None:
        self._viewers[viewer], self._notices[viewer], self._due[viewer] = self.clock(), notice, 0
        self.wake()

    def _notice(self, ledger: Ledger) -> None:
        if not (self._viewers and (ledger.changed_a_card or ledger.has_news)):
            return
        self._viewers = {v: at for v, at in self._viewers.items() if ledger.now - at < WATCHED_FOR}
        for viewer in self._viewers:
            self._due.setdefault(viewer, ledger.now + REFRESH)
        self.wake()

    async def step(self) -> float:
        for viewer in [viewer for viewer, at in self._due.items() if at <= self.clock()]:
            del self._due[viewer]
            view = await self._draw(viewer)
            try:
                await self._api.call("views.publish", user_id=viewer.id, view=view)
            except SlackError as error:
                log.warning("cannot publish the Home tab: %s", error)
        return min(self._due.values(), default=NEVER)

    async def _draw(self, viewer: Actor) -> Block:
        """With very many drains, this takes its turn with the other long work."""
        transactions = self._bot.transactions
        is_long = len(self._bot.store.drains.open_places()) > LARGEST_CARD
        async with transactions.long_turn() if is_long else nullcontext():
            return draw_home(self._bot, self._slack, viewer, self._notices.pop(viewer, ""))
