import pytest

from tests.contract.drivers import Kubernetes, Simulated, Slurm


@pytest.fixture(params=[Simulated, Slurm, Kubernetes], ids=lambda driver: driver.__name__.lower())
def cluster(request):
    return request.param(request)


@pytest.fixture
async def scheduler(cluster):
    scheduler = cluster.connect()
    yield scheduler
    await scheduler.close()
