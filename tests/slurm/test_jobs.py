"""Slurm's traps in reading and stopping jobs."""

import subprocess

from tests.contract.drivers import eventually
from tests.contract.steps import isolate, until_empty, work_on


async def test_stopping_an_arrays_last_task_leaves_the_others_running(slurm, scheduler):
    array = slurm.submit("--array=1-2", "--gpus=3", "--time=10", nodes=["gpu0001"])
    node = await isolate(scheduler, "gpu0001")
    tasks = {work.id: work for work in await work_on(scheduler, "gpu0001")}
    last = tasks[f"{array}_2"]

    await scheduler.stop(last, node, force=False)

    assert (last.gpus, last.ends_by - last.started_at) == (3, 600)
    assert [slurm.job(task)["restarts"] for task in sorted(tasks)] == [0, 1]


async def test_a_heterogeneous_job_is_one_workload_and_moves_whole(slurm, scheduler):
    second = ("--nodelist=gpu0002", "--gres=gpu:3")
    job = slurm.submit("--gpus=2", ":", *second, nodes=["gpu0001"])
    node = await isolate(scheduler, "gpu0002")

    [work] = await work_on(scheduler, "gpu0002")
    assert (work.id, work.gpus, sorted(work.nodes)) == (job, 5, ["gpu0001", "gpu0002"])
    assert await scheduler.nodes_of(job) == ["gpu0001", "gpu0002"]

    await scheduler.stop(work, node, force=False)
    for name in work.nodes:
        await until_empty(scheduler, name)
    assert slurm.job(job)["state"] == "PENDING"


async def test_a_suspended_job_is_work_though_its_node_may_read_as_drained(slurm, scheduler):
    job = slurm.submit(nodes=["gpu0001"])
    slurm.run("scontrol", "suspend", job)
    node = await isolate(scheduler, "gpu0001")

    [work] = await work_on(scheduler, "gpu0001")
    await scheduler.stop(work, node, force=False)

    await until_empty(scheduler, "gpu0001")
    assert slurm.job(job)["state"] == "PENDING"


async def test_an_interactive_job_is_protected(slurm, scheduler):
    argv = ["srun", "--quiet", "--input=none", "--nodelist=gpu0001", "sleep", "30"]
    with subprocess.Popen(argv, env=slurm.env, stderr=subprocess.DEVNULL):
        [work] = await eventually(lambda: work_on(scheduler, "gpu0001"))
        await scheduler.stop(work, await isolate(scheduler, "gpu0001"), force=True)
        await until_empty(scheduler, "gpu0001")

    assert (work.protected, work.force_effect) == ("is interactive", "cancels it for good")
