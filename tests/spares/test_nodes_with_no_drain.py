"""A job may lose a node that has no open drain. It needs a spare for that node too."""

from bot.model import PARKED
from tests.recovery.steps import XID_79, checks_fail_on, train
from tests.world import ADMIN

CHECKS = [{"name": "nhc", "command": "nhc", "quick": True}]


async def site(start):
    cluster = {"spares": "gpu[04-06]", "checks": CHECKS}
    world = await start(nodes=6, cluster=cluster, max_restarts=5, poll="10s")
    await world.wait("1m")
    return world


async def park_under_the_job(world, node):
    """The job lands on a spare's node after the bot has seen it idle, and before it is parked."""
    await world.command("cordon gpu03 cable")
    await world.cluster.release([world.cluster.node(node)])
    job = world.cluster.submit(["gpu01", "gpu02", node], handshake="restart=3", age=3600)
    await world.cluster.isolate([world.cluster.node(node)], PARKED)
    await world.wait("1m")
    return job


async def crash_until_the_spare_is_being_checked(world):
    job = await train(world, "restart=3")
    world.cluster.check_seconds = 60
    await world.kernel_log(XID_79)
    world.cluster.fail(job)
    await world.wait("15s")
    await world.click("Approve", world.card("gpu01"))
    await world.wait("15s")
    return job


async def test_crashed_job_with_a_parked_spare_among_its_nodes_runs_again(start):
    world = await site(start)
    job = await park_under_the_job(world, "gpu04")
    checks_fail_on(world, "gpu01")
    world.cluster.fail(job)
    await world.wait("2m")
    await world.click("Approve", world.card("gpu01"))
    await world.wait("2m")
    assert (job.state, len(job.nodes), "gpu01" in job.nodes) == ("running", 3, False)
    assert "passed over" not in world.thread(world.card("gpu01"))


async def test_moved_job_with_a_parked_spare_among_its_nodes_runs_again(start):
    world = await site(start)
    job = await park_under_the_job(world, "gpu04")
    await world.command("gpu01 fan")
    await world.choose("Stop now", world.card("gpu01"))
    await world.wait("2m")
    assert (job.state, job.restarts, "gpu01" in job.nodes) == ("running", 1, False)


async def test_job_keeps_its_spare_if_its_bad_node_is_retired_meanwhile(start):
    world = await site(start)
    job = await crash_until_the_spare_is_being_checked(world)
    await world.command("retire gpu01 burnt out", ADMIN)
    await world.wait("5s")
    assert (world.state(), job.state) == ("retired", "failed")
    await world.wait("3m")
    assert (job.state, job.nodes) == ("running", ("gpu02", "gpu03", "gpu04"))


async def test_job_keeps_its_spare_if_its_bad_node_is_mended_and_parked_meanwhile(start):
    world = await site(start)
    await world.alert("gpu06")
    await world.click("Approve")
    job = await crash_until_the_spare_is_being_checked(world)
    world.cluster.check_seconds = 1
    await world.command("return gpu01")
    await world.wait("10s")
    assert (world.cluster.node("gpu01").marked_by, job.state) == (PARKED.request, "failed")
    await world.wait("3m")
    assert (job.state, job.nodes) == ("running", ("gpu02", "gpu03", "gpu04"))


async def test_card_names_the_spare_for_the_parked_node_too(start):
    world = await site(start)
    await park_under_the_job(world, "gpu04")
    await world.command("gpu01 fan")
    await world.wait("10s")
    assert "spares gpu05, gpu06 are ready" in world.card("gpu01").content


async def test_job_gets_one_other_spare_if_the_parked_node_is_the_one_at_fault(start):
    world = await site(start)
    job = await park_under_the_job(world, "gpu04")
    checks_fail_on(world, "gpu04")
    await world.kernel_log(XID_79, "gpu04")
    world.cluster.fail(job)
    await world.wait("1m")
    await world.click("Approve", world.card("gpu04"))
    await world.wait("2m")
    assert (job.state, job.nodes) == ("running", ("gpu01", "gpu02", "gpu05"))
