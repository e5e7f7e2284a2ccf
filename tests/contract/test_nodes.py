"""Reading, closing and opening nodes is the same on every scheduler."""

import time
from contextlib import suppress

import pytest

from bot.model import PARKED, Mark, Node
from bot.ports import SchedulerError, TryAgain
from tests.contract.steps import MARK, isolate, read


async def out(scheduler):
    nodes = (await scheduler.observe([], whole=True)).nodes
    return {name for name, node in nodes.items() if node.out}


async def test_a_read_has_the_nodes_and_the_work_that_were_asked_for(cluster, scheduler):
    first = cluster.nodes[0]

    whole = await scheduler.observe([first, "nope"], whole=True)
    part = await scheduler.observe([first, "nope"], whole=False)
    nothing = await scheduler.observe([], whole=False)

    assert sorted(whole.nodes) == cluster.nodes
    assert part.nodes == {first: whole.nodes[first]}
    assert whole.work == part.work == {first: []}
    assert (nothing.nodes, nothing.work) == ({}, {})
    node = part.nodes[first]
    assert (node.gpus, node.out, node.busy, node.responding) == (8, False, False, True)


async def test_isolated_nodes_carry_our_mark_until_they_are_released(cluster, scheduler):
    pair = [await read(scheduler, name) for name in cluster.nodes[:2]]

    for _ in range(2):
        await scheduler.isolate(pair, MARK)
    node = await read(scheduler, pair[0].name)
    assert await out(scheduler) == set(cluster.nodes[:2])
    assert (node.marked_by, node.reason) == (7, "Xid 79")
    assert node.out_since == pytest.approx(time.time(), abs=60)

    for _ in range(2):
        await scheduler.release(pair)
    node = await read(scheduler, pair[0].name)
    assert await out(scheduler) == set()
    assert (node.marked_by, node.reason, node.taken_by, node.out_since) == (None, "", "", None)


async def test_a_reason_is_someone_elses_until_we_replace_it(cluster, scheduler):
    taken, released = cluster.nodes[:2]
    for name in (taken, released):
        cluster.drain_by_hand(name, "bad fan, ask drainbot#7: later")

    theirs = await read(scheduler, taken)
    ours = await isolate(scheduler, taken, Mark(8, "taken over"))
    await scheduler.release([await read(scheduler, released)])

    assert (theirs.out, theirs.marked_by) == (True, None)
    assert theirs.reason == "bad fan, ask drainbot#7: later"
    assert (ours.marked_by, ours.reason) == (8, "taken over")
    assert await out(scheduler) == {taken}


async def test_letting_go_leaves_each_node_open_or_closed_as_it_is(cluster, scheduler):
    ours, theirs, reopened = names = cluster.nodes[:3]
    await scheduler.isolate([await read(scheduler, name) for name in names], MARK)
    cluster.drain_by_hand(theirs, "smells of smoke")
    await scheduler.release([await read(scheduler, reopened)])

    for _ in range(2):
        await scheduler.let_go([await read(scheduler, name) for name in names])

    node = await read(scheduler, theirs)
    assert await out(scheduler) == {ours, theirs}
    assert (node.marked_by, node.reason) == (None, "smells of smoke")


async def test_a_parked_spare_is_ours(cluster, scheduler):
    node = await isolate(scheduler, cluster.nodes[0], PARKED)

    assert (node.out, node.marked_by, node.reason) == (True, 0, "hot spare")


async def test_what_names_no_node_changes_no_node(cluster, scheduler):
    cluster.drain_by_hand(cluster.nodes[3], "bad fan")

    for nodes in ([], [Node("ALL")], [Node("all")], [Node("")], [Node("nope")]):
        with suppress(SchedulerError):
            await scheduler.isolate(nodes, MARK)
        assert await out(scheduler) == {cluster.nodes[3]}
        with suppress(SchedulerError):
            await scheduler.release(nodes)
        assert await out(scheduler) == {cluster.nodes[3]}


async def test_an_outage_is_an_error_and_never_an_empty_answer(cluster, scheduler):
    node = await read(scheduler, cluster.nodes[0])
    cluster.cut_off()

    with pytest.raises(TryAgain) as reading:
        await scheduler.observe([node.name], whole=True)
    with pytest.raises(TryAgain) as writing:
        await scheduler.isolate([node], MARK)
    assert str(reading.value) == str(writing.value)
