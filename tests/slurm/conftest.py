import pytest

from integrations.slurm import SlurmScheduler, SlurmSettings


@pytest.fixture
async def connect():
    """Makes schedulers for a lab's configuration file, and closes them afterwards."""
    made = []

    def connect(conf, **keys):
        made.append(SlurmScheduler(SlurmSettings(scheduler="slurm", slurm_conf=str(conf), **keys)))
        return made[-1]

    yield connect
    for scheduler in made:
        await scheduler.close()


@pytest.fixture
def scheduler(slurm, connect):
    return connect(slurm.conf)


@pytest.fixture
def wrapper(tmp_path):
    """Makes a shell script into an argv list, for `prefix` or `ssh`."""

    def wrapper(script, name="wrapper"):
        (tmp_path / name).write_text(script)
        return ["sh", str(tmp_path / name)]

    return wrapper
