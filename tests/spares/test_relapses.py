"""A node whose fault came back is the last choice for a spare."""

import pytest

from bot.units import HOUR
from tests.mending.steps import xid


async def fail_and_return(world, node):
    await world.kernel_log(xid(48, int(world.now)), node)
    await world.wait("15s")
    for button in ("Approve", "Return"):
        await world.click(button, world.card(node))
        await world.wait("5s")


@pytest.mark.parametrize(("spares", "chosen"), [("gpu[03-04]", "gpu04"), ("gpu03", "gpu03")])
async def test_job_gets_a_spare_that_has_relapsed_only_if_there_is_no_other(start, spares, chosen):
    world = await start(nodes=4, cluster={"spares": spares})
    job = world.cluster.submit(["gpu01", "gpu02"])
    for node in ("gpu03", "gpu03", "gpu04"):
        await fail_and_return(world, node)
    await world.command("gpu01 bad fan")
    await world.choose("Stop now")
    await world.wait("1m")
    assert job.nodes == ("gpu02", chosen)


@pytest.mark.parametrize(("is_home_idle", "parked"), [(True, "gpu03"), (False, "gpu01")])
async def test_it_fills_the_pool_only_if_no_better_node_can(start, is_home_idle, parked):
    world = await start(nodes=3, poll="5m", cluster={"spares": "gpu03"})
    await fail_and_return(world, "gpu01")
    job = world.cluster.submit(["gpu01", "gpu02"])
    await world.kernel_log(xid(48))
    await world.wait("15s")
    await world.choose("Stop now")
    await world.wait("1m")
    if is_home_idle:
        world.cluster.finish(job)
    await world.wait("5m")
    await world.click("Return", world.card("gpu01"))
    await world.wait("1h")
    assert [slot.node for slot in world.store.spare_slots.all()] == [parked]


@pytest.mark.parametrize(("back_for", "chosen"), [(HOUR, "gpu05"), (25 * HOUR, "gpu04")])
async def test_spare_in_the_same_rack_is_not_preferred_on_its_first_day_back(
    start, back_for, chosen
):
    world = await start(nodes=5, cluster={"spares": "gpu[04-05]"})
    job = world.cluster.submit(["gpu01", "gpu02", "gpu03"])
    await fail_and_return(world, "gpu04")
    world.now += back_for
    await world.command("gpu01 bad fan")
    await world.choose("Stop now")
    await world.wait("1m")
    assert job.nodes == ("gpu02", "gpu03", chosen)
