"""Short forms for tests that have many pods on a node."""

from tests.contract.drivers import eventually
from tests.contract.steps import read, work_on

FORGIVING = {
    "podFailurePolicy": {
        "rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]
    }
}


async def by_name(scheduler, node):
    """One workload for each controller or bare pod; a Deployment's is known by its own name."""
    works = await work_on(scheduler, node)
    return {work.id.split("/")[1].split("-")[0]: work for work in works}


async def stop(scheduler, work, node, *, force=False):
    await scheduler.stop(work, await read(scheduler, node), force=force)


async def until_work(scheduler, node, condition):
    async def first():
        return next(filter(condition, await work_on(scheduler, node)), None)

    return await eventually(first)


async def until_traced(scheduler, work, condition):
    async def found():
        whereabouts = (await scheduler.trace([work]))[work.key]
        return whereabouts if condition(whereabouts) else None

    return await eventually(found)
