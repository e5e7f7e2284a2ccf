"""`/drain lend`, which has to ask a scheduler for the job."""

import pytest

from bot.ports import Scheduler
from tests.world import MEMBER, World

POOL = {"spares": "gpu03"}


class WithControllers(World):
    """Its scheduler has only the methods that every scheduler has, as on Kubernetes."""

    def schedulers(self):
        names = [name for name in vars(Scheduler) if not name.startswith("_")]
        methods = {name: staticmethod(getattr(self.cluster, name)) for name in names}
        return {"train": type("Plain", (), methods)()}


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("lend", "Name the job"),
        ("lend train/", "Name one job"),
        ("lend 8812 8813", "Name one job"),
        ("lend 404", "No job 404 waits"),
        ("lend 8812", "is running"),
        ("lend tarin/8813", "Did you mean train?"),
    ],
)
async def test_anything_but_a_waiting_job_is_declined_and_opens_no_spare(start, text, answer):
    world = await start(nodes=3, cluster=POOL)
    world.cluster.submit(["gpu01"])
    world.cluster.enqueue(2)
    assert answer in await world.command(text)
    assert not world.cluster.is_open("gpu03")


async def test_only_an_approver_lends_and_names_the_cluster_if_two_have_the_job(start):
    world = await start(nodes=3, cluster=POOL, clusters=("train", "other"))
    jobs = [cluster.enqueue(3) for cluster in world.clusters.values()]
    assert "Only an approver" in await world.command("lend other/8812", MEMBER)
    assert "train/8812 or other/8812" in await world.command("lend 8812")
    assert "lending a spare to job 8812" in await world.command("lend other/job:8812")
    await world.wait("1m")
    assert [job.state for job in jobs] == ["pending", "running"]
    assert "It started" in world.card("Job 8812").content


async def test_scheduler_that_does_not_answer_is_named(start):
    world = await start(nodes=3, cluster=POOL)
    world.cluster.down = True
    assert "Cannot look for the job in train" in await world.command("lend 8812")


async def test_cluster_that_cannot_reserve_for_a_waiting_job_says_so(make_world):
    world = await make_world(WithControllers, nodes=3, cluster=POOL).start()
    assert "Only a Slurm job" in await world.command("lend 8812")


async def test_spares_that_are_lent_one_by_one_add_up_however_long_the_job_waits(start):
    world = await start(nodes=4, cluster={"spares": "gpu[02-04]"})
    await world.wait("1m")
    job = world.cluster.enqueue(3)
    for _ in range(2):
        await world.command(f"lend {job.id}")
        await world.wait("5m")
    assert (job.state, len(job.nodes)) == ("running", 3)
    assert "passed over" not in world.thread()
