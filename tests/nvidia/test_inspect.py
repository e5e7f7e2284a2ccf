"""`drainbot inspect`."""

import json

import pytest
from click.testing import CliRunner

from handlers.cli import main
from tests.nvidia.outputs import TOOLS, simulated


@pytest.fixture(autouse=True)
def without_a_configuration(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def inspect(kind, text=None, file="-"):
    result = CliRunner().invoke(main, ["inspect", kind, file], input=text)
    return result.exit_code, json.loads(result.stdout)


@pytest.mark.parametrize("kind", TOOLS)
def test_healthy_output_exits_0(kind):
    status, answer = inspect(kind, simulated(kind))
    assert (status, answer["ok"], answer["problems"]) == (0, True, [])


def test_problems_exit_1(tmp_path):
    (tmp_path / "smi.xml").write_text(simulated("nvidia-smi", gpus=4, fault="remap-failed"))
    status, answer = inspect("nvidia-smi", file="smi.xml")
    assert (status, answer["ok"], answer["gpus"], len(answer["problems"])) == (1, False, 4, 1)


def test_bandwidth_is_given_with_what_the_run_leaves_unproven():
    text = simulated("nccl-tests", busbw=371.5).replace("validation: 1", "validation: 0")
    status, answer = inspect("nccl-tests", text)
    assert (status, answer["busbw"]) == (0, 371.5)
    assert "validation was off" in answer["gaps"][0]


def test_kernel_log_gives_its_signals():
    line = "[12.5] NVRM: Xid (PCI:0000:3B:00): 79, pid=1, GPU has fallen off the bus.\n"
    status, answer = inspect("kernel-log", line)
    assert status == 1
    assert [(each["xid"], each["pci"]) for each in answer["signals"]] == [(79, "0000:3b:00")]


@pytest.mark.parametrize("kind", [*TOOLS, "kernel-log"])
def test_what_cannot_be_read_exits_2_with_one_object(kind):
    runs = [inspect(kind, b""), inspect(kind, b"\xff\x00 hello"), inspect(kind, file="absent")]
    for status, answer in runs:
        assert (status, answer["ok"], len(answer["problems"])) == (2, False, 1)
