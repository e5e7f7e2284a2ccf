"""The pool of hot spares, and a job's move onto one."""

from dataclasses import replace

import pytest

from tests.world import gpu_nodes


@pytest.fixture
def pooled(start):
    async def pooled(spares="gpu[03-04]", nodes=4, **policy):
        return await start(nodes=nodes, cluster={"spares": spares}, **policy)

    return pooled


def parked(world):
    return [
        name for name in world.bot.fleet.nodes["train"] if world.cluster.node(name).marked_by == 0
    ]


async def test_spares_are_parked_when_idle_with_no_card_and_no_slot(make_world):
    world = make_world(nodes=4, cluster={"spares": "gpu[03-04]"})
    job = world.cluster.submit(["gpu04"])
    await world.start()
    assert parked(world) == ["gpu03"]
    world.cluster.finish(job)
    await world.wait("1m")
    assert (parked(world), world.slack.posts()) == (["gpu03", "gpu04"], [])
    assert "0 nodes are out" in await world.command("status")


async def test_job_restarts_on_its_good_node_and_a_spare_ahead_of_the_queue(pooled):
    world = await pooled()
    world.cluster.requeue_delay = 120
    job, waiting = world.trainer(), world.cluster.enqueue(1, owner="sam")
    await world.alert()
    assert "spare gpu03 is ready" in world.card().content
    await world.click("Approve")
    await world.wait("30s")
    assert (job.nodes, waiting.state, world.cluster.rooms) == (("gpu02", "gpu03"), "pending", {})
    assert "It took 1 min 20 s: 1 min to notice the fault, 20 s to checkpoint." in world.thread()


async def test_auto_approve_cordons_at_once_and_moves_the_job_after_it_has_settled(pooled):
    world = await pooled(auto_approve=["critical"])
    job = world.trainer()
    await world.alert(severity="critical", kind="nvlink")
    await world.wait("29s")
    assert (world.state(), job.signals) == ("cordoned", [])
    await world.wait("10m")
    assert (job.nodes, world.pages) == (("gpu02", "gpu03"), [])
    assert {e.actor for e in world.log() if e.event == "approved"} == {"policy:auto_approve"}


async def test_spare_matches_the_model_and_the_same_rack_comes_first(pooled):
    nodes = gpu_nodes(8)
    nodes[2] = replace(nodes[2], gpu_model="A100")
    nodes[7] = replace(nodes[7], rack="r1")
    world = await pooled("gpu03,gpu05,gpu08", nodes)
    job = world.trainer()
    await world.drain()
    await world.wait("1m")
    assert job.nodes == ("gpu02", "gpu08")


async def test_faulty_spare_is_passed_over_and_none_goes_to_two_drains(pooled):
    world = await pooled()
    jobs = [world.trainer([node]) for node in ("gpu01", "gpu02")]
    await world.alert("gpu03")
    card = await world.drain("gpu[01-02]")
    await world.wait("1m")
    assert [(job.stops, job.nodes) for job in jobs] == [(1, ("gpu04",)), (1, ())]
    assert "No matching spare is ready" in world.thread(card)
    assert "has not started again yet" in world.thread(card)


async def test_repaired_node_refills_the_pool_without_a_moment_in_service(pooled):
    world = await pooled()
    world.trainer()
    await world.drain()
    await world.wait("1m")
    waiting = world.cluster.enqueue(1)
    await world.click("Return")
    assert (world.state(), waiting.state) == ("returned", "pending")
    assert parked(world) == ["gpu01", "gpu04"]
    assert "2 of 2 spares ready" in await world.command("spares")


async def test_room_is_freed_when_the_drain_is_cancelled(pooled):
    world = await pooled()
    job = world.trainer(saves_in=None)
    await world.drain()
    assert world.cluster.rooms
    await world.click("Cancel")
    await world.wait("2h")
    assert (world.cluster.rooms, job.stops, parked(world)) == ({}, 0, ["gpu03", "gpu04"])


async def test_room_that_cannot_be_kept_is_on_the_card_and_the_move_goes_on(pooled):
    world = await pooled()
    world.cluster.refuse["keep_room"] = "It overlaps a reservation."
    job = world.trainer()
    await world.drain()
    assert "not guaranteed: It overlaps" in world.card().content
    await world.wait("1m")
    assert job.nodes == ("gpu02", "gpu03")


async def test_spare_that_an_admin_resumes_is_not_fought_over(pooled):
    world = await pooled()
    world.cluster.resume_by_hand("gpu03")
    await world.wait("12h")
    assert parked(world) == ["gpu04"]


async def test_report_weighs_the_months_swaps_against_an_idle_spare(pooled):
    world = await pooled()
    world.trainer(gpus=1200)
    await world.drain()
    await world.wait("1m")
    report = await world.command("spares")
    assert "would have cost 100 GPU-h ($300) to 300 GPU-h ($900)" in report
    assert "5,760 GPU-h ($17,280) a month" in report
    assert "too early to say" in report


@pytest.mark.parametrize("mishap", ["fault", "deleted", "nothing"])
async def test_spare_is_kept_through_a_long_wait_and_replaced_if_it_goes_bad(pooled, mishap):
    world = await pooled()
    job, waiting = world.trainer(saves_in=None), world.cluster.enqueue(2)
    card = await world.drain()
    if mishap == "fault":
        await world.alert("gpu03", "critical")
    elif mishap == "deleted":
        world.cluster.remove("gpu03")
    await world.wait("3h")
    await world.choose("Stop now", card)
    await world.wait("1m")
    assert (job.nodes, waiting.state) == (
        ("gpu02", "gpu03" if mishap == "nothing" else "gpu04"),
        "pending",
    )


async def test_forced_job_gets_its_spare_too(pooled):
    world = await pooled()
    job, _ = world.trainer(saves_in=None), world.cluster.enqueue(1)
    await world.drain()
    await world.wait("11m")
    await world.give_reason("Force", "no time")
    assert job.nodes == ("gpu02", "gpu03")


async def test_jobs_other_node_with_a_critical_fault_is_replaced_in_the_same_move(pooled):
    world = await pooled()
    job = world.trainer()
    await world.alert("gpu02", "critical")
    await world.drain()
    await world.wait("1m")
    assert job.nodes == ("gpu03", "gpu04")


async def test_spare_of_a_cancelled_move_is_parked_before_the_queue_can_have_it(pooled):
    world = await pooled()
    _, waiting = world.trainer(saves_in=None), world.cluster.enqueue(1)
    await world.drain()
    await world.click("Cancel")
    await world.wait("5s")
    assert (waiting.state, parked(world)) == ("pending", ["gpu03", "gpu04"])


async def test_new_spare_is_checked_also_where_no_one_may_approve_their_own_proposal(start):
    pool = {"spares": "gpu04", "checks": [{"name": "nhc", "command": "nhc"}]}
    world = await start(nodes=4, cluster=pool, self_approval=False)
    await world.wait("1m")
    assert world.state("gpu04") == "returned"


async def test_first_checks_of_spares_leave_max_per_hour_for_faults(start):
    cluster = {"spares": "gpu[03-04]", "checks": [{"name": "nhc", "command": "nhc"}]}
    world = await start(nodes=4, cluster=cluster, max_per_hour=2, auto_cordon=["critical"])
    await world.wait("2m")
    assert world.state("gpu03") == world.state("gpu04") == "returned"
    await world.alert("gpu01", "critical", kind="nvlink")
    await world.wait("5s")
    assert not world.cluster.is_open("gpu01")
