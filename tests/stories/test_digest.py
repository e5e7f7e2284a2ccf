"""The daily digest."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from handlers.config import DigestSettings
from handlers.schedule import queue_digest

NEW_YORK = ZoneInfo("America/New_York")


def digests(world):
    return [notice for notice in world.notices() if "digest" in notice.content]


async def tick(world, settings):
    queue_digest(world.bot.books, settings)
    await world.settle()


async def test_digest_lists_drained_nodes_with_their_reasons(world):
    settings = DigestSettings()
    await tick(world, settings)
    await world.drain("gpu01", "bad fan")
    await world.drain("gpu02", "loose cable")
    await world.command("return gpu02")
    world.cluster.drain_by_hand("gpu03", "NHC: disk")
    await world.wait("21h")
    await tick(world, settings)

    [digest] = digests(world)
    for fact in ("Drained: 3 nodes", "bad fan", "loose cable", "NHC: disk", "Still out: 2 nodes"):
        assert fact in digest.content
    assert "Back in service: 1 node" in digest.content


async def test_first_start_posts_none_and_missed_days_are_made_up_once(world):
    settings = DigestSettings()
    await tick(world, settings)
    assert digests(world) == []
    for _ in range(2):
        await world.restart(after="3d" if not digests(world) else "1h")
        await tick(world, settings)
    assert ["no node was drained" in digest.content for digest in digests(world)] == [True]


@pytest.mark.parametrize("at", ["01:30", "02:30", "09:00"])
@pytest.mark.parametrize("eve", [(2026, 3, 6), (2026, 10, 30)])
async def test_there_is_one_digest_each_local_day_across_clock_changes(world, at, eve):
    settings = DigestSettings(at=at, timezone="America/New_York")
    world.now = datetime(*eve, 23, tzinfo=NEW_YORK).timestamp()
    days = []
    for _ in range(3 * 48):
        await tick(world, settings)
        days += [datetime.fromtimestamp(world.now, NEW_YORK).date()] * (
            len(digests(world)) - len(days)
        )
        world.now += 1800
    assert len(days) == len(set(days)) == 3


async def test_clock_set_back_does_not_repeat_the_digest(world):
    settings = DigestSettings()
    for hours in (0, 21.5, -1, 1):
        world.now += hours * 3600
        await tick(world, settings)
    assert len(digests(world)) == 1
