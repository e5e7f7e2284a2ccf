"""Captured outputs read as their index says."""

import pytest

from bot.model import WHOLE, Unreadable
from integrations.nvidia import READERS, read_output
from tests.labs.peers import sample
from tests.nvidia.outputs import TOOLS, captured

# The name, how many problems it shows, and words from the last of them.
FAULTY = [
    ("nvidia-smi/a10-remap-pending-r535.txt", 1, "GPU 0 reports row remap pending: Yes"),
    ("nvidia-smi/h100-power-brake-r535.txt", 16, "GPU 7 reports hardware power brake: Active"),
    ("nvidia-smi/v100-inforom-corrupted.txt", 1, "GPU 7 at 0008:00:00.0 has a corrupted InfoROM"),
    ("nvlink/a100-all-links-inactive.txt", 1, "GPU 6 has all its NVLinks inactive"),
    ("nvlink/v100-links-inactive.txt", 4, "GPU 6 has 5 NVLinks up (inactive: link 1); expected 6"),
    ("ibstat/a100-ibpanic.txt", 1, "mlx5_8"),
    ("nccl-tests/alltoall-one-gpu-zero.txt", 1, "one rank"),
    ("nccl-tests/slow-with-rank-tags-rows.txt", 1, "is 5.31 GB/s at 536870912 bytes"),
    ("gpu-burn/16gpu-faulty-exit0.txt", 16, "GPU 15 is FAULTY"),
    ("gpu-burn/ok-but-did-no-work.txt", 1, "GPU 0 did no work"),
    ("dcgmi/v3-nvvs-pass-skip-fail.json", 3, "GPU 3 failed the sm_stress test"),
    ("dcgmi/v4-fail-persistence-mode.json", 1, "a setting, not hardware"),
]
UNREADABLE = {
    "nccl-tests/mpirun-not-enough-slots.txt": "not enough slots",
    "nccl-tests/mpirun-tagged-footer.txt": "no row of results",
    "dcgmi/v4-table-head.txt": "cut off inside the table, after software: Pass",
}
TOO_LITTLE = {
    "ibstat/two-port-card-cut.txt": "cut off",
    "nccl-tests/a100-8gpu-old-error-column.txt": "validation was off",
    "dcgmi/v2-level1-pass.json": "under load",
}


def read(name):
    return READERS[name.partition("/")[0]](captured(name))


def check(name):
    return read_output(TOOLS[name.partition("/")[0]][0], captured(name))


@pytest.mark.parametrize(("name", "number", "words"), FAULTY)
def test_faulty_sample_fails_with_its_finding(name, number, words):
    problems = check(name).problems
    assert len(problems) == number
    assert words in problems[-1]


@pytest.mark.parametrize(("name", "words"), UNREADABLE.items())
def test_sample_without_a_result_is_unreadable(name, words):
    with pytest.raises(Unreadable, match=words):
        read(name)


@pytest.mark.parametrize(("name", "words"), TOO_LITTLE.items())
def test_sample_that_proves_too_little_shows_no_fault_and_passes_no_check(name, words):
    assert read(name).problems == []
    with pytest.raises(Unreadable, match=words):
        check(name)


@pytest.mark.parametrize("kind", TOOLS)
def test_every_other_sample_shows_no_problem(kind):
    listed = {*(name for name, *_ in FAULTY), *UNREADABLE, *TOO_LITTLE}
    names = {f"{kind}/{path.name}" for path in sample(kind).iterdir()} - listed
    assert [name for name in names if check(name).problems] == []


@pytest.mark.parametrize("kind", TOOLS)
def test_no_reader_takes_another_tools_sample_for_its_own(kind):
    others = {*TOOLS, "topo", "kernel-log"} - {kind}
    for path in (path for other in others for path in sample(other).iterdir()):
        with pytest.raises(Unreadable):
            READERS[kind](path.read_text())


@pytest.mark.parametrize(
    ("name", "gpus", "driver", "limit"),
    [
        ("a10-remap-pending-r535.txt", 1, "535.129.03", "150 W"),
        ("a100-mig-r535.xml", 1, "535.54.03", "500 W"),
        ("a100-r570.xml", 1, "570.148.08", "400 W"),
        ("a10g-r515.xml", 1, "515.105.01", "300 W"),
        ("b200-r580.xml", 8, "580.105.08", "1000 W"),
        ("gb200-r580.xml", 4, "580.173.02", "1200 W"),
        ("quadro-p400-r418.xml", 1, "418.43", None),
        ("t4-r595.xml", 1, "595.91.07", "70 W"),
    ],
)
def test_facts_read_alike_across_drivers(name, gpus, driver, limit):
    reading = read(f"nvidia-smi/{name}")
    assert reading.facts["gpu_count"] == {WHOLE: str(gpus)}
    assert reading.facts["driver"] == {WHOLE: driver}
    assert reading.facts.get("power_limit", {}).get("GPU 0") == limit
    assert len({part.uuid for part in reading.parts}) == gpus


def test_idle_h100_gives_its_maximum_clock_and_its_inventory():
    reading = read("nvidia-smi/h100-r580.xml")
    assert reading.facts["max_sm_clock"]["GPU 7"] == "1980 MHz"
    assert reading.facts["vbios"]["GPU 7"] == "96.00.99.00.01"
    assert reading.facts["inforom"]["GPU 7"] == "G520.0200.00.05"
    first = reading.parts[0]
    assert first.pci == "0000:53:00"
    assert (first.remap_failed, first.sram_threshold_exceeded) == (False, False)


def test_gpu_under_mig_does_not_say_whether_a_remap_failed():
    assert read("nvidia-smi/a100-mig-r535.xml").parts[0].remap_failed is None


def test_ports_that_are_down_give_their_state_for_a_profile_to_judge():
    reading = read("ibstat/h100-roce-two-down.txt")
    assert reading.unused == {"mlx5_5/1", "mlx5_11/1"}
    assert reading.facts["port_rate"]["mlx5_5/1"] == "Down"
    assert list(reading.facts["port_rate"].values()).count("400") == 6
    rates = read("ibstat/two-port-card-cut.txt").facts["port_rate"]
    assert rates == {"mlx4_0/1": "Down", "mlx4_0/2": "56"}


@pytest.mark.parametrize(
    ("name", "busbw", "gibibytes", "gpus"),
    [
        ("a100-2node.txt", 182.80, 1, None),
        ("a100-8gpu-old-error-column.txt", 235.26, 8, "8"),
        ("a100-8gpu-wrong-column.txt", 231.72, 1, "8"),
        ("gb200-72gpu-tail.txt", 834.57, 8, None),
        ("h100-8gpu-healthy.txt", 479.90, 16, "8"),
    ],
)
def test_bandwidth_is_out_of_place_at_the_largest_size(name, busbw, gibibytes, gpus):
    reading = read(f"nccl-tests/{name}")
    assert reading.busbw == busbw
    assert reading.facts["busbw_size"] == {WHOLE: str(gibibytes * 2**30)}
    assert reading.facts.get("gpu_count", {}).get(WHOLE) == gpus
