"""A job may lose a node that has no open drain. It needs a spare for that node too."""

from dataclasses import replace

import pytest

from bot.model import PARKED, Needs
from bot.units import DAY
from tests.recovery.steps import NODES, XID_79, checks_fail_on, train
from tests.world import ADMIN, gpu_nodes

CHECKS = [{"name": "nhc", "command": "nhc", "quick": True}]


async def site(start, nodes=6):
    cluster = {"spares": "gpu[04-06]", "checks": CHECKS}
    world = await start(nodes=nodes, cluster=cluster, max_restarts=5, poll="10s")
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


async def restart_after_retiring_the_bad_node(world, **fields):
    job = await train(world, **fields)
    await world.kernel_log(XID_79)
    world.cluster.fail(job)
    await world.wait("15s")
    await world.command("cordon gpu01 burnt out")
    await world.wait("5s")
    await world.command("retire gpu01 burnt out", ADMIN)
    await world.wait("10s")
    await world.click("Approve restart", world.card("gpu01"))
    await world.wait("3m")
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


@pytest.mark.parametrize("odd", [{"gpu_model": "A100"}, {"island": "b2"}])
async def test_spare_for_a_retired_node_is_of_its_kind_and_on_its_network(start, odd):
    nodes = [replace(node, island="b1") for node in gpu_nodes(6)]
    nodes[3] = replace(nodes[3], **odd)
    job = await restart_after_retiring_the_bad_node(await site(start, nodes))
    assert (job.state, job.nodes) == ("running", ("gpu02", "gpu03", "gpu05"))


async def test_silent_spare_for_a_retired_node_is_passed_over(start):
    world = await site(start)
    release = world.cluster.release

    async def fall_silent_and_open(nodes):
        world.cluster.change("gpu04", responding=False)
        await release(nodes)

    world.cluster.release = fall_silent_and_open
    job = await restart_after_retiring_the_bad_node(world)
    assert (job.state, job.nodes) == ("running", ("gpu02", "gpu03", "gpu05"))


async def test_no_spare_is_opened_that_the_jobs_own_reservation_would_leave_to_the_queue(start):
    world = await site(start)
    world.cluster.reserve("team", NODES, 0, DAY)
    world.cluster.writes.clear()
    await restart_after_retiring_the_bad_node(world, needs=Needs(reservation="team"))
    assert "release" not in [method for method, _ in world.cluster.writes]


async def test_node_that_is_parked_under_a_job_counts_as_its_own_spare(start):
    world = await site(start)
    await world.command("cordon gpu06 cable")
    job = await park_under_the_job(world, "gpu04")
    await world.command("gpu01 fan")
    assert "would wait in the queue" not in world.card("gpu01").content
    await world.choose("Stop now", world.card("gpu01"))
    await world.wait("2m")
    assert (job.state, job.nodes) == ("running", ("gpu02", "gpu04", "gpu05"))
