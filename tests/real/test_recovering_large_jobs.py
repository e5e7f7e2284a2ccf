"""A spare is checked beside a large job's own nodes, by the process on real Slurm."""

import pytest

from tests.labs.slurm import SlurmLab

SPARES = ("gpu0005", "gpu0006")
PARKED = "drainbot#0: hot spare"
# While the file `crashed` is there, a check ends only once five nodes have begun theirs.
PROBE = (
    "cd {folder}; [ -e crashed ] || exit 0; touch began-$SLURMD_NODENAME; "
    "until [ $(ls began-* | wc -l) -ge 5 ]; do sleep 0.2; done; [ ! -e bad-$SLURMD_NODENAME ]"
)


@pytest.fixture(scope="module")
def slurm_lab():
    with SlurmLab(6, requeue_delay=120) as lab:
        yield lab


@pytest.mark.parametrize("bad", ["gpu0002", None])
async def test_spare_is_checked_at_the_same_time_as_the_jobs_nodes(slurm, on_slurm, bad):
    folder = slurm.new_folder()
    job = slurm.train(size=4, handshake="restart=3 marker={marker}")
    saved = job.save()
    probe = {"name": "probe", "command": PROBE.format(folder=folder), "quick": True}
    site = {"spares": "gpu[0005-0006]", "shared_storage": [slurm.shared], "checks": [probe]}
    bot = await on_slurm(site, poll="1s", auto_settle="1s", max_restarts=5)
    await bot.until(lambda: all(bot.state(name) == "returned" for name in SPARES))

    (folder / "crashed").touch()
    (folder / f"bad-{bad}").touch()
    job.exit(1)
    await bot.until(lambda: len(job.starts()) == 2)

    [standby] = (name for name in SPARES if (folder / f"began-{name}").exists())
    nodes = set(slurm.run("scontrol", "show", "hostnames", slurm.job(job.id)["nodes"]).split())
    assert nodes == {"gpu0001", "gpu0003", "gpu0004", standby if bad else "gpu0002"}
    assert job.starts() == [0, saved]
    unused = set(SPARES) - nodes
    await bot.until(lambda: all(slurm.node_reason(name) == PARKED for name in unused))
    await bot.until(lambda: not slurm.reservations())
