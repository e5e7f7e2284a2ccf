"""Installed outside the checkout, it runs the demo and `serve`. Run by `make test-install`."""

import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.labs import process
from tests.labs.peers import ROOT
from tests.labs.process import BARE_ENV

UV = Path(sys.executable).with_name("uv")


def run(*argv, **options):
    subprocess.run(argv, check=True, **options)


@pytest.fixture(scope="module", params=["wheel", "git"])
def drainbot(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    source = f"git+file://{ROOT}"
    if request.param == "wheel":
        run(UV, "build", "--quiet", "--out-dir", folder, ROOT)
        [source] = folder.glob("*.whl")
    run(UV, "venv", "--quiet", "--python", sys.executable, folder / "env")
    pins = ("--constraint", ROOT / "requirements.lock")
    run(UV, "pip", "install", "--quiet", "--python", folder / "env/bin/python", *pins, source)
    return folder / "env/bin/drainbot"


def test_init_writes_its_files_and_the_demo_serves_its_page(drainbot, tmp_path):
    run(drainbot, "init", cwd=tmp_path, env=BARE_ENV)
    assert (tmp_path / "manifest.yml").read_text() == (ROOT / "manifest.yml").read_text()
    with subprocess.Popen(
        [drainbot, "demo"], cwd=tmp_path, env=BARE_ENV, stdout=subprocess.PIPE
    ) as demo:
        try:
            url = re.search(r"http://\S+", demo.stdout.readline().decode())[0]
            assert "simulation" in httpx.get(url, trust_env=False).text.lower()
        finally:
            demo.terminate()
    assert demo.returncode == 0


async def test_serve_reads_a_kernel_line_and_drains_a_real_node(
    drainbot, slurm, make_bot, monkeypatch
):
    monkeypatch.setattr(process, "DRAINBOT", drainbot)
    bot = await (
        await make_bot({"train": {"scheduler": "slurm", "slurm_conf": slurm.conf}})
    ).start()
    await bot.post(f"/kernel-log/{slurm.nodes[0]}", "NVRM: Xid (PCI:0000:3b:00): 79, pid=1, gone")
    await bot.click("Approve", await bot.card("off the bus"))
    await bot.reaches(slurm.nodes[0], "out_of_service")
