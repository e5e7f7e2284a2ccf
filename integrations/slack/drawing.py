"""From a letter in the outbox to the message that it stands for, as things are now."""

from bot.config import ClusterSettings
from bot.core import Bot
from bot.digest import compile_digest
from bot.model import Channel, Letter, Origin, Request
from bot.triage import storms
from bot.views import card_view
from integrations.slack.blocks import Post
from integrations.slack.card import draw_card
from integrations.slack.owners import draw_for_owner
from integrations.slack.replies import draw_letter
from integrations.slack.reports import draw_digest
from integrations.slack.settings import SlackSettings
from integrations.slack.storm_card import draw_storm


def card_of(bot: Bot, request: Request, slack: SlackSettings) -> Post:
    if request.origin is Origin.STORM:
        view = storms.overview(bot.store, bot.fleet, bot.store.storms.of_request(request.id))
        return draw_storm(view, slack, dry_run=bot.site.dry_run)
    return draw_card(card_view(bot, request.id), slack)


def message_of(bot: Bot, letter: Letter, slack: SlackSettings) -> Post:
    store, now = bot.store, bot.clock()
    if letter.move_id:
        move = store.moves[letter.move_id]
        settings = bot.site.clusters.get(move.cluster, ClusterSettings())
        return draw_for_owner(letter, move, store.drains[move.drain_ids[0]], settings)
    if letter.channel is Channel.DIGEST:
        return draw_digest(compile_digest(store, letter.created_at, letter.since), now)
    many = letter.request_id is not None and store.drains.count_of(letter.request_id) > 1
    return draw_letter(
        letter, slack, now, name_nodes=many or letter.urgent, dry_run=bot.site.dry_run
    )
