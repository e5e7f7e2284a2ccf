"""Slurm's traps in reading and changing nodes."""

import pytest

from bot.model import Mark, Node
from bot.ports import Refused
from tests.contract.steps import MARK, isolate, read
from tests.labs.slurm import SlurmLab, wait_until

TOPOLOGY = """
SwitchName=leaf1 Nodes=gpu[0001-0016]
SwitchName=leaf2 Nodes=gpu[0017-9999]
SwitchName=spine Switches=leaf[1-2]
"""


@pytest.fixture(scope="module")
def fleet():
    conf = "TopologyPlugin=topology/tree\nPartitionName=debug Nodes=gpu0001 Hidden=YES"
    with SlurmLab(9999, conf=conf, topology=TOPOLOGY) as lab:
        yield lab


@pytest.mark.parametrize("name", ["pair", "localhost", "gpu[0001-0002]", "gpu0001 gpu0002"])
async def test_a_name_that_slurm_would_expand_is_not_a_node(slurm, scheduler, name):
    assert (await scheduler.observe([name], whole=False)).nodes == {}
    with pytest.raises(Refused, match="no node named"):
        await scheduler.isolate([Node("gpu0003"), Node(name)], MARK)
    assert {slurm.node_state(node) for node in slurm.nodes} == {"idle"}


async def test_an_admins_reason_cannot_forge_a_row(slurm, scheduler):
    forged = "x|\ngpu0002|gpu|idle+drain|gpu:8|1|root|drainbot#1: y"
    slurm.update("gpu0001", "DOWN", forged + "z" * 50_000)

    nodes = (await scheduler.observe([], whole=True)).nodes

    assert [name for name, node in nodes.items() if node.out] == ["gpu0001"]
    assert nodes["gpu0001"].marked_by is None
    assert nodes["gpu0001"].reason.startswith("x| gpu0002|")
    assert len(nodes["gpu0001"].reason) <= 1000


async def test_an_empty_reason_still_drains_and_the_tag_is_what_an_admin_sees(slurm, scheduler):
    assert (await isolate(scheduler, "gpu0001", Mark(4, ""))).marked_by == 4
    await isolate(scheduler, "gpu0002")
    assert slurm.node_reason("gpu0002") == "drainbot#7: Xid 79"


async def test_a_node_that_lacks_a_gpu_is_not_resumed_but_the_others_are(connect):
    with SlurmLab(2) as lab:
        lab.stop_slurmd("gpu0001")
        gres = lab.directory / "gres.conf"
        gres.write_text(gres.read_text().replace("[0-7]", "[0-6]"))
        lab.start_slurmd("gpu0001")
        wait_until(lambda: "invalid_reg" in lab.node_state("gpu0001"))
        scheduler = connect(lab.conf)
        nodes = [await isolate(scheduler, name) for name in lab.nodes]

        with pytest.raises(Refused, match=r"will not resume gpu0001: .* restart slurmd"):
            await scheduler.release(nodes)

        assert [(await read(scheduler, name)).out for name in lab.nodes] == [True, False]


async def test_thousands_of_nodes_are_drained_read_and_released_together(fleet, connect):
    scheduler = connect(fleet.conf)
    nodes = list((await scheduler.observe([], whole=True)).nodes.values())[::4]
    names = [node.name for node in nodes]

    await scheduler.isolate(nodes, MARK)
    seen = await scheduler.observe(names, whole=True)
    await scheduler.release(nodes)

    assert len(seen.nodes) == 9999
    assert {name for name, node in seen.nodes.items() if node.marked_by == 7} == set(names)
    assert seen.work == {name: [] for name in names}
    assert not (await read(scheduler, names[-1])).out


async def test_a_node_has_all_its_partitions_and_its_host_name(fleet, connect):
    fleet.run("scontrol", "update", "NodeName=gpu0001", "NodeHostName=first.invalid")
    node = await read(connect(fleet.conf), "gpu0001")
    assert (set(node.pools), node.aliases) == ({"gpu", "debug"}, ("first.invalid",))


@pytest.mark.parametrize(
    ("keys", "racks"),
    [
        ({}, ["leaf1", "leaf2"]),
        ({"rack_from": "feature", "rack_pattern": "^rack-(.+)"}, ["r7", ""]),
        ({"rack_from": "name", "rack_pattern": r"gpu\d{3}"}, ["gpu000", "gpu002"]),
        ({"rack_from": "none"}, ["", ""]),
    ],
)
async def test_racks_come_from_the_topology_a_feature_or_the_name(fleet, connect, keys, racks):
    fleet.run("scontrol", "update", "NodeName=gpu0002", "AvailableFeatures=h100,rack-r7")
    names = ["gpu0002", "gpu0020"]
    nodes = (await connect(fleet.conf, **keys).observe(names, whole=False)).nodes
    assert [nodes[name].rack for name in names] == racks
