"""Checks run behind closed doors on every scheduler."""

import pytest

from bot.model import CheckOutput
from bot.ports import Refused
from tests.contract.drivers import eventually
from tests.contract.steps import MARK, check, isolate, output_of, read


async def test_checks_run_once_each_while_a_waiting_user_is_kept_off(cluster, scheduler, tmp_path):
    name = cluster.nodes[0]
    await isolate(scheduler, name)
    user_got_on = cluster.wait_for_node(name)
    passing = check(f"echo ran >> {tmp_path}/runs; echo fine")
    failing = check("echo 'no GPU 3' >&2; exit 7", id="check-2")

    for _ in range(2):
        assert await output_of(scheduler, name, passing) == CheckOutput(0, "fine\n")
    assert await output_of(scheduler, name, failing) == CheckOutput(7, "no GPU 3\n")
    assert (tmp_path / "runs").read_text() == "ran\n"
    assert not user_got_on()

    for _ in range(2):
        await scheduler.clear_checks(await read(scheduler, name), MARK)
    node = await read(scheduler, name)
    assert (node.out, node.marked_by, user_got_on()) == (True, 7, False)

    async def is_open():
        return user_got_on()

    await scheduler.release([node])
    await eventually(is_open)


async def test_a_silent_node_cannot_pass(cluster, scheduler):
    name = cluster.nodes[0]
    cluster.silence(name)
    await isolate(scheduler, name)

    output = await output_of(scheduler, name, check("true", timeout=0.5))
    await scheduler.clear_checks(await read(scheduler, name), MARK)

    assert output.exit_code is None
    assert "did not start" in output.text
    assert (await read(scheduler, name)).marked_by == 7


async def test_a_reason_that_someone_writes_during_checks_stays(cluster, scheduler):
    name = cluster.nodes[0]
    stale = await isolate(scheduler, name)
    await scheduler.run_check(stale, check("true"))
    cluster.drain_by_hand(name, "smells of smoke")

    with pytest.raises(Refused, match="Someone else"):
        await scheduler.run_check(await read(scheduler, name), check("true"))
    with pytest.raises(Refused, match="Someone else"):
        await scheduler.run_check(stale, check("true", id="check-2"))
    await scheduler.clear_checks(stale, MARK)

    node = await read(scheduler, name)
    assert (node.out, node.marked_by, node.reason) == (True, None, "smells of smoke")
