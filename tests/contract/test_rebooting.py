"""A reboot happens once, and never lets the node back in."""

import pytest

from bot.model import CheckOutput
from tests.contract import drivers
from tests.contract.drivers import eventually
from tests.contract.steps import MARK, check, isolate, output_of, read
from tests.labs.slurm import SlurmLab


class Simulated(drivers.Simulated):
    def __init__(self, request):
        super().__init__(request)
        self._fleet.reboot_seconds = 0.2

    def finish_reboot(self, name):
        """It comes up by itself."""


class Slurm(drivers.Slurm):
    def __init__(self, request):
        # The setting under which Slurm is readiest to put a node back in service.
        self._lab = SlurmLab(1, conf="ReturnToService=2").start()
        request.addfinalizer(self._lab.stop)
        self.nodes = self._lab.nodes

    def wait_for_node(self, name):
        # One that ends by itself: cancelling a job as it starts takes Slurm seconds.
        job = self._lab.submit(nodes=[name], script="true", wait=False)
        return lambda: self._lab.job(job)["state"] == "COMPLETED"

    def finish_reboot(self, name):
        self._lab.finish_reboot(name)
        assert "drain" in self._lab.node_state(name)


@pytest.fixture(params=[Simulated, Slurm], ids=lambda driver: driver.__name__.lower())
def cluster(request):
    return request.param(request)


async def test_a_node_reboots_once_and_stays_out_until_it_is_released(cluster, scheduler):
    name = cluster.nodes[0]
    node = await isolate(scheduler, name)
    user_got_on = cluster.wait_for_node(name)
    before = await scheduler.boot_of(node)
    assert before
    assert await scheduler.missing_rights() == []

    for _ in range(2):
        await scheduler.reboot(node, before, MARK)
    assert await scheduler.boot_of(node) == ""
    assert (await read(scheduler, name)).marked_by == 7
    cluster.finish_reboot(name)
    after = await eventually(lambda: scheduler.boot_of(node))
    await scheduler.reboot(await read(scheduler, name), before, MARK)

    node = await read(scheduler, name)
    assert await scheduler.boot_of(node) == after != before
    assert (node.out, node.marked_by) == (True, 7)
    assert await output_of(scheduler, name, check("echo up")) == CheckOutput(0, "up\n")
    await scheduler.clear_checks(node, MARK)
    assert not user_got_on()

    async def is_open():
        return user_got_on()

    await scheduler.release([await read(scheduler, name)])
    await eventually(is_open)
