"""Each way of recovering a job, with a crash at each point in turn, ends as it does without one."""

import pytest

from bot.model import CheckOutput
from bot.units import HOUR
from tests.crashes.endings import crash_at_every_point
from tests.world import OWNER, alert

SITE = {"max_restarts": 1, "page_url": None}
CLUSTER = {"spares": "gpu03", "owners": {"dana": OWNER}}
QUICK = {"checks": [{"name": "nhc", "command": "nhc", "quick": True}]}
ON_THE_SPARE = ("gpu02", "gpu03")


async def poll(world):
    """Leap to the next poll. Those in between would only be the same points again."""
    world.now += 10 * 60
    await world.settle()


async def train(world, line=None, nodes=("gpu01", "gpu02")):
    world.prelude = len(world.points)
    world.cluster.requeue_delay = world.cluster.min_job_age = 2 * HOUR
    job = world.cluster.submit(nodes, age=HOUR, handshake=line)
    await poll(world)
    return job


def assert_runs_again(world, job, nodes):
    assert (job.state, job.restarts, job.nodes, world.cluster.rooms) == ("running", 1, nodes, {})


async def node_goes_down(world):
    job = await train(world)
    world.cluster.set_down("gpu01", "dead")
    await poll(world)
    await world.wait("5s")
    assert_runs_again(world, job, ON_THE_SPARE)
    assert world.cluster.node("gpu01").reason == "dead"


async def node_falls_silent(world):
    job = await train(world)
    world.cluster.change("gpu01", responding=False)
    await poll(world)
    await world.wait("5s")
    await world.click("Approve")
    await world.wait("20s")
    assert_runs_again(world, job, ON_THE_SPARE)
    assert world.cluster.node("gpu01").state == "down"


async def crash_with_a_fault(world):
    job = await train(world)
    world.cluster.fail(job)
    await world.alerts(
        [alert("gpu01", "critical", kind="nvlink", starts_at="2026-03-02T12:10:00Z")]
    )
    await world.wait("5s")
    assert job.state == "failed"
    await world.click("Approve")
    await world.wait("5s")
    assert_runs_again(world, job, ON_THE_SPARE)


async def crash_with_no_fault(world):
    job = await train(world, "restart=1")
    world.cluster.check_results = lambda node, _: CheckOutput(int(node == "gpu01"), "")
    world.cluster.fail(job)
    await poll(world)
    await world.wait("40s")
    assert_runs_again(world, job, ON_THE_SPARE)
    assert not world.cluster.is_open("gpu01")


async def crash_of_a_large_job(world):
    nodes = ("gpu01", "gpu02", "gpu03", "gpu04")
    job = await train(world, "restart=1", nodes)
    world.cluster.check_results = lambda node, _: CheckOutput(int(node == "gpu01"), "")
    world.cluster.fail(job)
    await poll(world)
    await world.wait("40s")
    assert_runs_again(world, job, (*nodes[1:], "gpu05"))
    assert not world.cluster.is_open("gpu06")


async def hang(world):
    world.storage.write("/shared/log")
    job = await train(world, "restart=1 heartbeat=/shared/log")
    world.storage.write("/shared/log")
    for _ in range(3):
        await poll(world)
    await world.wait("40s")
    assert_runs_again(world, job, ("gpu01", "gpu02"))
    assert job.stops == 1
    # Nothing writes the new run's heartbeat, so it would be found hung in its turn.
    world.cluster.finish(job)


STORIES = {
    node_goes_down: (CLUSTER, "hasten"),
    node_falls_silent: (CLUSTER, "mark_down"),
    crash_with_a_fault: (CLUSTER, "restart"),
    crash_with_no_fault: (CLUSTER | QUICK, "check_job_nodes"),
    crash_of_a_large_job: (CLUSTER | QUICK | {"spares": "gpu[05-06]"}, "run_check"),
    hang: (CLUSTER | {"spares": ""}, "stop_and_hold"),
}


@pytest.mark.parametrize("story", STORIES)
async def test_crash_at_any_point_of_a_recovery_restarts_the_job_once(make_world, story):
    cluster, call = STORIES[story]
    site = SITE | {"cluster": cluster, "nodes": 6 if story is crash_of_a_large_job else 3}
    points = await crash_at_every_point(make_world, story, site)
    assert {f"after {call}", "after keep_room", "after chat.postMessage"} <= points
