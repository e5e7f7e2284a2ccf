"""Seeing and stopping work is the same on every scheduler."""

import time

import pytest

from bot.model import Fate
from bot.ports import Refused
from tests.contract.drivers import eventually
from tests.contract.steps import isolate, read, until_empty, work_on


async def test_a_job_is_left_alone_by_isolate_and_leaves_on_stop(cluster, scheduler):
    first, second = cluster.nodes[:2]
    job = cluster.submit([first, second])
    cluster.occupy_all_but([first, second])

    node = await isolate(scheduler, first)
    [work] = await work_on(scheduler, first)
    assert (node.out, node.busy, cluster.fate(job)) == (True, True, "running")
    assert (work.name, work.gpus, work.nodes) == ("train", 16, (first, second))
    assert (work.protected, work.stopping, work.ends_by) == ("", False, None)
    assert work.started_at == pytest.approx(time.time(), abs=60)
    [rest] = await work_on(scheduler, second)
    assert (cluster.job_of(work), rest.job, rest.nodes) == (job, work.job, work.nodes)
    assert await scheduler.nodes_of(job) == [first, second]
    assert await scheduler.nodes_of("99999") == await scheduler.nodes_of("--all") == []

    for _ in range(2):
        await scheduler.stop(work, node, force=False)
    await until_empty(scheduler, first)
    assert (cluster.fate(job), cluster.times_requeued(job)) == ("requeued", 1)


async def test_stop_spares_a_later_run_on_the_same_node(cluster, scheduler):
    name = cluster.nodes[0]
    job = cluster.submit([name])
    [work] = await work_on(scheduler, name)
    await scheduler.stop(work, await read(scheduler, name), force=False)
    cluster.restart(job)

    await scheduler.stop(work, await read(scheduler, name), force=True)

    [later] = await work_on(scheduler, name)
    assert (later.id, later.run != work.run) == (work.id, True)
    assert (cluster.fate(job), cluster.times_requeued(job)) == ("running", 1)


async def test_stop_does_not_bring_back_a_job_that_has_ended(cluster, scheduler):
    name = cluster.nodes[0]
    job = cluster.submit([name])
    [work] = await work_on(scheduler, name)
    cluster.finish(job)

    await scheduler.stop(work, await read(scheduler, name), force=False)

    assert cluster.fate(job) == "ended"


async def test_only_force_stops_protected_work(cluster, scheduler):
    name = cluster.nodes[0]
    job = cluster.submit([name], protected=True)
    node = await isolate(scheduler, name)
    [work] = await work_on(scheduler, name)
    assert (work.protected, work.force_effect) == cluster.protection

    with pytest.raises(Refused, match="only Force"):
        await scheduler.stop(work, node, force=False)
    assert cluster.fate(job) == "running"

    for _ in range(2):
        await scheduler.stop(work, node, force=True)
    assert cluster.fate(job) == "ended"


async def test_work_on_a_silent_node_is_stuck_until_forced(cluster, scheduler):
    name = cluster.nodes[0]
    job = cluster.submit([name])
    cluster.occupy_all_but([name])
    cluster.silence(name)
    node = await isolate(scheduler, name)
    [work] = await work_on(scheduler, name)

    for _ in range(2):
        await scheduler.stop(work, node, force=False)
    [stuck] = await work_on(scheduler, name)
    assert (stuck.key, stuck.stopping) == (work.key, True)
    assert "does not respond" in stuck.stuck
    assert "down" in stuck.force_effect
    assert (await read(scheduler, name)).busy

    await scheduler.stop(stuck, node, force=True)
    await until_empty(scheduler, name)
    node = await read(scheduler, name)
    assert (node.out, node.marked_by, node.reason) == (True, 7, "Xid 79")
    assert (cluster.fate(job), cluster.times_requeued(job)) == ("requeued", 1)


async def traced(scheduler, work, fate):
    async def has_that_fate():
        found = (await scheduler.trace([work]))[work.key]
        return found if found.fate is fate else None

    return await eventually(has_that_fate)


async def test_stopped_work_is_traced_until_it_runs_again(cluster, scheduler):
    first, second = cluster.nodes[:2]
    job = cluster.submit([first, second])
    cluster.occupy_all_but([first, second])
    node = await isolate(scheduler, first)
    [work] = await work_on(scheduler, first)

    await scheduler.stop(work, node, force=False)
    await until_empty(scheduler, first)
    assert (await scheduler.trace([work]))[work.key].fate is Fate.WAITING

    await scheduler.release([node])
    await scheduler.hasten(work, ())
    assert (await traced(scheduler, work, Fate.RUNNING)).nodes == (first, second)
    assert cluster.fate(job) == "running"


async def test_work_that_nothing_replaces_is_traced_as_ended(cluster, scheduler):
    name = cluster.nodes[0]
    cluster.submit([name], protected=True)
    [work] = await work_on(scheduler, name)

    await scheduler.stop(work, await read(scheduler, name), force=True)

    assert (await traced(scheduler, work, Fate.ENDED)).nodes == ()
    assert await scheduler.trace([]) == {}
