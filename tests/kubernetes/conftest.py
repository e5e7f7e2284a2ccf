import pytest


@pytest.fixture
async def connect(kube_lab):
    """Makes adapters. Keywords are the cluster's settings."""
    made = []

    def connect(**keys):
        made.append(kube_lab.connect(**keys))
        return made[-1]

    yield connect
    for scheduler in made:
        await scheduler.close()


@pytest.fixture
def scheduler(kube, connect):
    return connect()


@pytest.fixture
def node(kube):
    return kube.nodes[0]
