import pytest

from tests.labs.process import make_bot  # noqa: F401


@pytest.fixture
def on_slurm(slurm, make_bot):  # noqa: F811
    """Starts the bot on the lab. Keywords are policy."""

    async def on_slurm(cluster=None, **policy):
        train = {"scheduler": "slurm", "slurm_conf": slurm.conf, "checks": []} | (cluster or {})
        return await (await make_bot({"train": train}, policy={"max_out": 4} | policy)).start()

    return on_slurm


@pytest.fixture
async def bot(make_bot, tmp_path):  # noqa: F811
    """Not yet started. Its cluster can never be read, so it needs no peer."""
    return await make_bot({"train": {"scheduler": "slurm", "slurm_conf": tmp_path / "absent"}})
