"""What each check makes of a node's output. None of it needs the captured samples."""

import re

import pytest

from bot.model import WHOLE, Unreadable
from integrations.nvidia import read_output
from integrations.simulated.gpu_tools import output_of
from tests.nvidia.outputs import TOOLS, simulated


def problems(check, text):
    return " ".join(read_output(check, text).problems)


def links(**settings):
    return output_of("nvidia-smi nvlink -s", node="gpu-01", **settings)


def table(*rows):
    """A row is a section's name, or a pair of cells."""
    rule = f"+{'-' * 20}+{'-' * 30}+"
    lines = (
        f"+-----  {row}  -----+-----+" if isinstance(row, str) else f"| {row[0]:18} | {row[1]:28} |"
        for row in (("Diagnostic", "Result"), "Deployment", ("Inforom", "Pass"), *rows)
    )
    return "\n".join([rule, *lines, rule, ""])


@pytest.mark.parametrize("kind", TOOLS)
def test_healthy_node_passes_with_stderr_around_its_output(kind):
    text = f"srun: job 7 queued {{}} <&>\n{simulated(kind)}srun: done\n".replace("\n", "\r\n")
    assert read_output(TOOLS[kind][0], text) == read_output(TOOLS[kind][0], simulated(kind))
    assert problems(TOOLS[kind][0], text) == ""


@pytest.mark.parametrize(
    ("kind", "fault", "words"),
    [
        ("nvidia-smi", "remap-pending", "GPU 3 reports row remap pending: Yes; expected No."),
        ("nvidia-smi", "remap-failed", "GPU 3 reports row remapping failure: Yes"),
        ("nvidia-smi", "sram-threshold", "GPU 3 reports SRAM error threshold exceeded"),
        ("nvidia-smi", "power-brake", "GPU 3 reports hardware power brake"),
        ("nvlink", "link-down", "GPU 3 has 17 NVLinks up (inactive: link 5); expected 18"),
        ("nvlink", "fabric-not-ready", "GPU 3 reports NVLink fabric state: In Progress"),
        ("nccl-tests", "wrong-results", "wrong values"),
        ("gpu-burn", "faulty-burn", "GPU 3 is FAULTY"),
        ("gpu-burn", "idle-burn", "GPU 3 did no work"),
        ("dcgmi", "faulty-burn", "GPU 3 failed the diagnostic test"),
    ],
)
def test_fault_is_named_with_its_part(kind, fault, words):
    assert words in problems(TOOLS[kind][0], simulated(kind, fault=fault))


@pytest.mark.parametrize(
    ("kind", "old", "new", "words"),
    [
        ("nvidia-smi", "1980 MHz", "GPU requires reset", '"GPU requires reset" for its maximum SM'),
        ("nvlink", "26.562", "13.281", "GPU 0 has link 0 as slow as 13.281 GB/s"),
        ("nccl-tests", "0 OK", "3 FAILED", "3 values out of bounds"),
        ("nccl-tests", "480.00 0\n", "480.00 2\n", "2 wrong values"),
        ("nccl-tests", "# Out", "n1: Test NCCL failure common.cu:9\n#", "Test NCCL failure"),
        ("gpu-burn", "100.0%", "80.0%", "stopped at 80%"),
        ("gpu-burn", "errors: 0 - 0 ", "errors: 0 - -64  (WARNING!)", "GPU 1 made calculation"),
        ("gpu-burn", "errors: 0 - 0 ", "errors: 0 - -1  (DIED!)", "GPU 1 died"),
    ],
)
def test_one_bad_value_in_a_healthy_output_is_found(kind, old, new, words):
    assert words in problems(TOOLS[kind][0], simulated(kind).replace(old, new, 1))


@pytest.mark.parametrize("kind", ["nvidia-smi", "nccl-tests", "gpu-burn", "dcgmi"])
def test_missing_gpu_shows_in_the_count(kind):
    reading = read_output(TOOLS[kind][0], simulated(kind, fault="missing-gpu"))
    assert (reading.problems, reading.facts["gpu_count"]) == ([], {WHOLE: "7"})


def test_gpu_that_does_not_answer_fails_the_node():
    text = "Unable to determine the device handle for GPU0000:4B:00.0: Unknown Error\n"
    assert "0000:4B:00.0" in problems("gpus", text)
    assert "no GPU" in problems("gpus", "No devices were found\n")


def test_firmware_check_minds_only_firmware():
    assert problems("firmware", simulated("nvidia-smi", fault="remap-failed")) == ""
    assert "GPU 3 at" in problems("firmware", simulated("nvidia-smi", fault="corrupt-inforom"))


def test_inventory_differs_by_node_and_carries_the_rma_flags():
    first = read_output("gpus", simulated("nvidia-smi", fault="remap-failed")).parts
    second = read_output("gpus", simulated("nvidia-smi", node="gpu-02")).parts
    assert len({part.serial for part in first + second}) == 16
    assert [part.index for part in first if part.remap_failed] == [3]


def test_nvlink_check_takes_only_the_fabric_from_the_xml():
    reading = read_output("nvlink", simulated("nvlink", fault="remap-failed"))
    assert reading == read_output("nvlink", links())
    assert reading.facts["nvlink_speed"]["GPU 7"] == "26.562 GB/s"


def test_node_without_nvlink_has_no_links_and_no_problem():
    reading = read_output("nvlink", simulated("nvidia-smi", gpus=2))
    assert (reading.problems, reading.facts) == ([], {"nvlinks": {"GPU 0": "0", "GPU 1": "0"}})


def test_gpu_missing_from_the_link_list_fails():
    assert "GPU 7 has 0 NVLinks" in problems("nvlink", links(gpus=7) + simulated("nvidia-smi"))


def test_links_unused_on_every_gpu_are_left_to_the_profile():
    reading = read_output("nvlink", re.sub(r"(Link 1[2-7]:) .*", r"\1 <inactive>", links()))
    assert (reading.problems, set(reading.facts["nvlinks"].values())) == ([], {"12"})


@pytest.mark.parametrize(("model", "fails"), [("H100 PCIe", False), ("H100 80GB HBM3", True)])
def test_all_links_inactive_is_normal_only_where_a_bridge_is_optional(model, fails):
    text = links(model=model).replace("26.562 GB/s", "<inactive>")
    assert bool(problems("nvlink", text)) == fails


def test_port_that_is_down_is_a_problem_only_when_none_is_up():
    reading = read_output("fabric", simulated("ibstat", fault="port-down"))
    assert (reading.problems, reading.unused) == ([], {"mlx5_3/1"})
    assert reading.facts["active_ports"] == {WHOLE: "7"}
    assert "No port is Active" in problems("fabric", simulated("ibstat").replace("Active", "Down"))


def test_collective_that_moved_nothing_fails():
    assert "one rank" in problems("collective", simulated("nccl-tests", gpus=1))
    assert "expected more than 0" in problems("collective", simulated("nccl-tests", busbw=0))


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (r"(?m)^", "[1,0]<stdout>:"),
        (r"(?m)^", " 0: "),
        (r"sum -1", "sum -1gpu-01:41:41 [0] NCCL INFO Connected 8 rings\n"),
        (r"(\.\d\d 0)(?=\s)", r"\1 11.5 12.5 12.4 0.31"),
        (r"(?m) 0$", " 0  2026-03-04 05:06:07"),
    ],
    ids=["mpirun", "srun", "log in a row", "more columns", "timestamps"],
)
def test_collective_reads_the_same_through_clutter(pattern, replacement):
    text = simulated("nccl-tests", busbw=371.5)
    reading = read_output("collective", re.sub(pattern, replacement, text))
    assert reading == read_output("collective", text)
    assert reading.busbw == 371.5


@pytest.mark.parametrize(
    ("check", "text", "words"),
    [
        ("collective", simulated("nccl-tests").replace("validation: 1", "validation: 0"), "off"),
        ("burn-in", simulated("dcgmi", fault="idle-burn"), "skipped GPU 3"),
        ("burn-in", table(), "under load"),
        ("burn-in", table("Hardware", ("Memory", "Maybe")), "unknown result"),
        ("burn-in", '{"DCGM Diagnostic": {"runtime_error": "MIG is on"}}', "MIG is on"),
    ],
    ids=["validation off", "one GPU skipped", "level 1", "unknown result", "refused"],
)
def test_run_that_proves_nothing_is_unreadable(check, text, words):
    with pytest.raises(Unreadable, match=words):
        read_output(check, text)


def test_one_skipped_test_passes_and_all_skipped_does_not():
    some = table("Hardware", ("Memory", "Pass - All"), "Stress", ("Power", "Skip - All"))
    assert problems("burn-in", some) == ""
    assert "skipped Memory, Power" in problems("burn-in", some.replace("Pass - All", "Skip - All"))
    assert "skipped" in problems("burn-in", simulated("dcgmi").replace("Pass", "SKIP"))


@pytest.mark.parametrize(
    "rows",
    [
        [("Memory", "Pass - GPUs: 0, 2"), ("", "Fail - GPU: 1"), ("Warning", "too hot")],
        [("Memory", "Fail"), ("", "GPU0: Pass"), ("", "GPU1: Fail"), ("Warning: GPU1", "too hot")],
    ],
    ids=["version 3", "version 4"],
)
def test_fail_on_a_continuation_row_is_found(rows):
    found = problems("burn-in", table("Hardware", *rows))
    assert found == "GPU 1 failed the Memory test (too hot); expected Pass."


def test_error_row_in_the_table_fails():
    rows = ("Hardware", ("Memory", "Pass - All"), ("Error", "remaps are pending"))
    assert "remaps are pending" in problems("burn-in", table(*rows))
