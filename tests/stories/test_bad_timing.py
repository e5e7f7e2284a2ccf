"""Short forms of what random histories turned up."""

import asyncio

from tests.world import ADMIN

NHC = {"checks": [{"name": "nhc", "command": "nhc"}]}


async def test_job_is_signalled_once_though_its_other_node_is_left_to_finish(world):
    job = world.trainer(saves_in=None)
    await world.drain("gpu02")
    await world.choose("No deadline")
    await world.wait("11m")
    job.signals.clear()
    await world.drain("gpu01")
    await world.wait("1h")
    assert len(job.signals) == 1


async def test_clock_that_is_set_back_during_a_check_does_not_flood_the_scheduler(start):
    world = await start(cluster=NHC)
    world.cluster.check_seconds = 60
    await world.drain()
    await world.click("Return")
    await world.restart()
    world.now -= 600
    world.bot.look_at_everything()
    await world.wait("12m")
    assert world.state() == "returned"


async def test_write_in_flight_is_not_overtaken_by_the_next(world):
    isolate, answer = world.cluster.isolate, asyncio.Event()

    async def slow(nodes, mark):
        await answer.wait()
        await isolate(nodes, mark)

    world.cluster.isolate, reconciler = slow, world.bot.reconcilers["train"]
    for text in ("cordon gpu01 bad fan", "cancel gpu01"):
        await world.slack.command(ADMIN, text)
        await reconciler.turn()
    state = world.state()
    answer.set()
    await world.settle()
    assert (state, world.state(), world.cluster.is_open("gpu01")) == ("cordoned", "cancelled", True)
