"""Checks and reboots, as pods. The fake kubelet runs their commands as plain processes."""

import pytest

from bot.model import CheckOutput
from bot.ports import Refused
from tests.contract.steps import MARK, check, isolate, output_of, read, work_on


def our_pods(kube):
    return kube.call("GET", "/api/v1/namespaces/drainbot/pods")["items"]


def all_ended(kube):
    return all(pod["status"]["phase"] in ("Succeeded", "Failed") for pod in our_pods(kube))


async def test_a_check_has_every_gpu_and_is_not_work(kube, node, connect):
    scheduler = connect(
        check_image="burn-in:1",
        check_pod={"hostNetwork": True},
        check_container={"resources": {"limits": {"rdma/hca": 1}}},
    )
    closed = await isolate(scheduler, node)

    await scheduler.run_check(closed, check("true"))

    [pod] = our_pods(kube)
    [container] = pod["spec"]["containers"]
    assert (pod["spec"]["nodeName"], pod["spec"]["hostNetwork"]) == (node, True)
    assert container["image"] == "burn-in:1"
    assert container["resources"]["limits"] == {"nvidia.com/gpu": "8", "rdma/hca": "1"}
    assert await work_on(scheduler, node) == []
    await scheduler.clear_checks(closed, MARK)
    assert our_pods(kube) == []


async def test_a_users_pod_with_our_label_is_still_work(kube, node, scheduler):
    kube.pod("lookalike", node, labels={"drainbot/errand": "true"})

    assert len(await work_on(scheduler, node)) == 1


async def test_output_comes_back_whole_or_not_at_all(node, scheduler):
    await isolate(scheduler, node)

    large = await output_of(scheduler, node, check("yes | head -c 4000000"))
    huge = await output_of(scheduler, node, check("yes | head -c 5000000", id="check-2"))

    assert large == CheckOutput(0, "y\n" * 2_000_000)
    assert (huge.exit_code, "more than 4 MiB" in huge.text) == (None, True)


async def test_a_new_process_takes_up_a_check_where_the_last_left_it(node, connect, tmp_path):
    job = check(f"echo $$ >> {tmp_path}/runs")
    first = connect()
    await first.run_check(await isolate(first, node), job)
    await first.close()

    assert await output_of(connect(), node, job) == CheckOutput(0, "")
    assert (tmp_path / "runs").read_text().strip().isdecimal()


async def test_a_check_that_hangs_could_not_run(node, scheduler):
    closed = await isolate(scheduler, node)

    output = await output_of(scheduler, node, check("sleep 20", timeout=1.5))
    await scheduler.clear_checks(closed, MARK)

    assert (output.exit_code, "did not finish" in output.text) == (None, True)


async def test_reboots_are_off_until_the_site_gives_a_command(node, scheduler):
    closed = await isolate(scheduler, node)

    with pytest.raises(Refused, match="reboot_command"):
        await scheduler.reboot(closed, await scheduler.boot_of(closed), MARK)


async def test_a_node_is_rebooted_once_for_each_boot(kube, node, connect, tmp_path):
    scheduler = connect(reboot_command=f"echo down >> {tmp_path}/reboots")
    closed = await isolate(scheduler, node)
    boot = await scheduler.boot_of(closed)

    for _ in range(2):
        await scheduler.reboot(closed, boot, MARK)
        kube.wait_until(lambda: all_ended(kube))
    [pod] = our_pods(kube)
    assert pod["spec"]["containers"][0]["securityContext"]["privileged"]

    kube.patch("Node", f"{node}/status", {"status": {"nodeInfo": {"bootID": "second"}}})
    await scheduler.clear_checks(closed, MARK)
    await scheduler.reboot(closed, boot, MARK)
    assert (our_pods(kube), await scheduler.boot_of(closed)) == ([], "second")

    # This pod finds that the machine it runs on is in another boot than the one it was meant for.
    await scheduler.reboot(closed, "second", MARK)
    kube.wait_until(lambda: all_ended(kube))
    assert (tmp_path / "reboots").read_text() == "down\n"

    kube.silence(node)
    assert await scheduler.boot_of(closed) == ""
    assert (await read(scheduler, node)).marked_by == 7
