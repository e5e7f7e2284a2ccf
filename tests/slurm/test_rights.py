"""What Slurm will not let the bot do is said, with its fix."""

import os

import pytest

from bot.ports import Refused, TryAgain
from tests.contract.steps import MARK, isolate, read
from tests.labs.slurm import SlurmLab


async def test_a_reboot_without_a_reboot_program_names_the_fix(slurm, connect):
    conf = slurm.directory / "no-reboot.conf"
    conf.write_text(slurm.conf.read_text().replace("RebootProgram=", "#"))
    scheduler = connect(conf)
    node = await isolate(scheduler, "gpu0001")

    with pytest.raises(Refused, match="Set RebootProgram"):
        await scheduler.reboot(node, await scheduler.boot_of(node), MARK)


async def test_a_node_that_is_busy_silent_or_someone_elses_is_not_rebooted(slurm, scheduler):
    slurm.submit(nodes=["gpu0001"])
    slurm.stop_slurmd("gpu0002")
    slurm.update("gpu0003", "DRAIN", "smells of smoke")
    busy, silent = [await isolate(scheduler, name) for name in slurm.nodes[:2]]

    for node, error, why in (
        (busy, TryAgain, "not empty"),
        (silent, Refused, "does not respond"),
        (await read(scheduler, "gpu0003"), Refused, "Someone else"),
    ):
        with pytest.raises(error, match=why):
            await scheduler.reboot(node, await scheduler.boot_of(node), MARK)
        assert "reboot" not in slurm.node_state(node.name)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can act as another user")
async def test_an_ordinary_user_is_told_what_it_lacks(connect):
    as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    with SlurmLab(1, conf="PrivateData=jobs") as lab:
        may_not, hidden = await connect(lab.conf, prefix=as_nobody).missing_rights()

        assert "may not change nodes" in may_not
        assert "PrivateData hides jobs" in hidden
        assert "SlurmUser" in may_not
        assert await connect(lab.conf).missing_rights() == []


async def test_a_missing_command_is_named(slurm, connect, wrapper):
    no_srun = wrapper('case "$*" in *srun*) exit 127;; esac; exec "$@"')

    [missing] = await connect(slurm.conf, prefix=no_srun).missing_rights()

    assert missing.startswith("Cannot run srun")
