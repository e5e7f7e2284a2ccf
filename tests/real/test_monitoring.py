"""From a scripted exporter to a card: a real Prometheus, Alertmanager, Slurm and `drainbot serve`.

The rules are the shipped ones, unchanged. Six hours of history are backfilled, and the rest happens
while the test runs.
"""

import asyncio
import re
from datetime import UTC, datetime

from integrations.prometheus import METRICS, Prometheus
from tests.labs.alertmanager import alertmanager
from tests.labs.prometheus import PREFIX, Exporter, prometheus
from tests.world import WEBHOOK_TOKEN

FAILING, NOISY, CRASHING, LOST = "gpu0001", "gpu0002", "gpu0003", "gpu0004"
SBE, XID, CLOCKS = "ECC_SBE_VOL_TOTAL", "XID_ERRORS", "CLOCK_THROTTLE_REASONS"
POWER_CAP = 0x4


def fleet():
    exporter = Exporter()
    for node in (FAILING, NOISY, CRASHING, LOST):
        for usual, *_ in METRICS.values():
            exporter.script(node, 3, usual.removeprefix(PREFIX), 0)
    exporter.script(FAILING, 3, SBE, lambda minute: 100 + minute // 5)
    exporter.script(NOISY, 0, SBE, lambda minute: 5000 + 5 * minute)
    exporter.script(NOISY, 1, SBE, lambda minute: 90_000 + minute)
    exporter.script(NOISY, 2, CLOCKS, POWER_CAP)
    exporter.script(NOISY, 3, XID, lambda minute: 48 if minute > -180 else 0)
    return exporter


def crash():
    prefix = f"{datetime.now(UTC).isoformat()} {CRASHING} kernel: NVRM: Xid (PCI:0000:3e:00):"
    warps = [f"{prefix} 13, pid='<unknown>', name=<unknown>, warp {each}" for each in range(16)]
    return "\n".join([*warps, f"{prefix} 43, pid=77, name=python, Ch 00000010"])


async def test_failing_gpus_get_one_card_each_and_noise_gets_none(slurm, make_bot, tmp_path):
    exporter = fleet()
    train = {"scheduler": "slurm", "slurm_conf": slurm.conf, "checks": []}
    bot = await make_bot({"train": train}, policy={"max_out": 4})
    async with (
        alertmanager(tmp_path, f"{bot.url}/alerts", WEBHOOK_TOKEN) as manager,
        prometheus(tmp_path, exporter, alertmanager=manager.address) as server,
    ):
        bot.config["prometheus"] = {"url": server.url}
        await bot.start()
        assert await Prometheus(server.url, server.http).problems() == []
        assert await server.query("ALERTS") == []

        exporter.set(NOISY, 1, SBE, 0)
        exporter.set(CRASHING, 3, XID, 13)
        headers = {"Authorization": f"Bearer {WEBHOOK_TOKEN}"}
        sent = await bot.http.post(f"/kernel-log/{CRASHING}", content=crash(), headers=headers)
        sent.raise_for_status()
        exporter.set(FAILING, 3, SBE, 430)
        card = await bot.card(f"Drain {FAILING}?")
        assert "GPU 3: correctable memory errors are accelerating" in card.content
        # An error near the edge of an hour may fall on either side of it.
        await bot.until(lambda: re.search(r"1[123] → 3[34]\d an hour ▁▁▁▁▁█", card.content))

        exporter.set(FAILING, 3, "ECC_DBE_VOL_TOTAL", 1)
        await bot.until(lambda: "an uncorrectable memory error" in card.content)

        exporter.set(LOST, 3, XID, 79)
        lost = await bot.card(f"Drain {LOST}?")
        assert "fallen off the bus" in lost.content
        await bot.click("Approve", lost)
        await bot.reaches(LOST, "out_of_service")
        await bot.click("Return", lost)
        await bot.until(lambda: "returned to service" in lost.content)

        # The gauge still says 79 when the next job comes. Then every hop gets time to repeat it.
        exporter.pod = "trainer-1"
        await bot.until(lambda: server.has(f'{PREFIX}{XID}{{pod="trainer-1"}} == 79'))
        await asyncio.sleep(3)
        ever = await server.query("count_over_time(ALERTS[1h])")

    # Pending alerts are among these, so the power cap is not merely waiting out its `for`.
    assert sorted((each["Hostname"], each["alertname"]) for each in ever) == [
        (FAILING, "GpuDoubleBitError"),
        (FAILING, "GpuSingleBitErrorsAccelerating"),
        (FAILING, "GpuSingleBitErrorsRising"),
        (CRASHING, "GpuXid"),
        (LOST, "GpuXid"),
    ]
    assert bot.posts() == [card, lost]
    assert [drain["node"] for drain in await bot.records("status")] == [FAILING]
