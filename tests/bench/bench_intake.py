"""Long kernel logs and large bodies into `drainbot serve`: its time, its memory and its holds."""

import asyncio
import json
import os
import time
from contextlib import asynccontextmanager, closing
from datetime import UTC, datetime
from pathlib import Path

import aiohttp
import pytest

from bot.hostlist import fold
from bot.store import Store
from tests.bench.bench_alerts import gpu_alert
from tests.bench.bench_scale import megabytes
from tests.bench.figures import Timings, report
from tests.labs.slurm import SlurmLab
from tests.world import APPROVER, WEBHOOK_TOKEN

MIB, LONGEST_HOLD, MOST_MEGABYTES = 2**20, 0.3, 300
XID = "NVRM: Xid (PCI:0000:3b:00):"
CASCADES = {
    "of plain lines": "NVRM: _issueRpcAndWait: rpcSendMessage failed with status 0x0f for fn 10!",
    "of Xids": f"{XID} 119, pid=7, name=python, Timeout waiting for RPC from GSP!",
}


@pytest.fixture(scope="module")
def lab():
    with SlurmLab(2) as lab:
        yield lab


@pytest.fixture
async def bot(lab, make_bot):
    bot = await make_bot({"train": {"scheduler": "slurm", "slurm_conf": lab.conf}})
    bot.patience = 300
    await bot.start()
    await bot.event(lab.nodes[1])
    await bot.card(f"Drain {lab.nodes[1]}?")
    return bot


def cpu_seconds(bot):
    fields = Path(f"/proc/{bot.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def post(bot, path, body):
    """In pieces, since a copy of each body would hold up the loop that measures the holds."""

    async def pieces():
        for at in range(0, len(body), 2**16):
            yield body[at : at + 2**16]
            await asyncio.sleep(0)

    headers = {"Authorization": f"Bearer {WEBHOOK_TOKEN}", "Content-Length": str(len(body))}
    async with (
        aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout()) as http,
        http.post(bot.url + path, data=pieces()) as response,
    ):
        return response.status


@asynccontextmanager
async def measured(bot, title, most_cpu=None):
    """Measure until all is sorted. A hold is a wait for /healthz, which is asked every 10 ms."""
    whole, holds = Timings("until all is sorted"), Timings("a wait for /healthz")

    async def ask():
        async with aiohttp.ClientSession(raise_for_status=True) as http:
            while True:
                with holds.round():
                    async with http.get(f"{bot.url}/healthz") as response:
                        await response.read()
                await asyncio.sleep(0.01)

    cpu, asking = cpu_seconds(bot), asyncio.create_task(ask())
    with whole.round(), closing(Store(bot.database)) as store:
        yield
        await bot.until(lambda: not store.signals.pending(0, 1))
    cpu = cpu_seconds(bot) - cpu
    await asyncio.sleep(0.1)
    asking.cancel()
    hold, peak = max(holds.seconds), megabytes(bot.process.pid, "VmHWM")
    result = (
        f"{cpu:.2f} s of CPU{f' (at most {most_cpu})' if most_cpu else ''}, a longest hold of "
        f"{hold * 1000:,.0f} ms (at most 300), and a peak of {peak:.0f} MB (at most 300)"
    )
    met = hold <= LONGEST_HOLD and peak <= MOST_MEGABYTES and cpu <= (most_cpu or cpu)
    report(title, [whole, holds], result, met=met)


def stamped(moment, text):
    return f"{datetime.fromtimestamp(moment, UTC).isoformat()} node kernel: {text}\n"


@pytest.mark.parametrize("posts", [1, 18])
async def test_1800_lines_of_xid_92(bot, lab, posts):
    """Each line is an incident of its own. In 18 posts, every one of them is stored and sorted."""
    first, each = time.time() - 1800 * 310, 1800 // posts
    lines = [
        stamped(first + n * 310, f"{XID} 92, pid={n}, name=python, High single-bit ECC error rate")
        for n in range(1800)
    ]
    async with measured(bot, f"1,800 lines of Xid 92, {each:,} in a post", most_cpu=2):
        for at in range(0, 1800, each):
            body = "".join(lines[at : at + each]).encode()
            assert await post(bot, f"/kernel-log/{lab.nodes[0]}", body) == 200


@pytest.mark.parametrize("kind", CASCADES)
async def test_xid_79_and_its_cascade(bot, lab, kind):
    now = time.time() - 60
    count = 31 * MIB // len(stamped(now, CASCADES[kind]))
    lines = (stamped(now + n / 10_000, CASCADES[kind]) for n in range(count))
    body = "".join((stamped(now, f"{XID} 79, GPU has fallen off the bus."), *lines)).encode()
    async with measured(bot, f"An Xid 79, and 31 MiB {kind}"):
        assert await post(bot, f"/kernel-log/{lab.nodes[0]}", body) == 200
    await bot.card("Xid 79")


async def test_3_mb_of_empty_objects(bot):
    body = b'{"alerts": [' + b"{}," * 1_000_000 + b"{}]}"
    async with measured(bot, "A 3 MB body of {}", most_cpu=0.3):
        assert await post(bot, "/alerts", body) == 413


def real_alerts(node):
    one = gpu_alert(node, 0, "GpuDoubleBitError", "critical", "ecc-double-bit", time.time())
    return json.dumps({"alerts": [one] * (15_000_000 // len(json.dumps(one)))}).encode()


@pytest.mark.parametrize("kind", ["real alerts", "{}", "one long text", "kernel logs"])
async def test_thirty_posts_of_15_mb(bot, lab, kind):
    node, plain = lab.nodes[0], stamped(time.time(), CASCADES["of plain lines"]).encode()
    path, status, body = {
        "real alerts": lambda: ("/alerts", 200, real_alerts(node)),
        "{}": lambda: ("/events", 413, b"[" + b"{}," * 5_000_000 + b"{}]"),
        "one long text": lambda: (
            *("/events", 200),
            json.dumps({"node": node, "summary": "hot, " * 3_000_000}).encode(),
        ),
        "kernel logs": lambda: (f"/kernel-log/{node}", 200, plain * (15_000_000 // len(plain))),
    }[kind]()
    async with measured(bot, f"Thirty posts of 15 MB at once: {kind}"):
        assert set(await asyncio.gather(*(post(bot, path, body) for _ in range(30)))) == {status}


@pytest.mark.parametrize("max_out", ["10%", "100%"])
async def test_approving_4000_nodes(make_bot, max_out):
    with SlurmLab(4000) as lab:
        train = {"scheduler": "slurm", "slurm_conf": lab.conf}
        bot = await make_bot({"train": train}, policy={"max_out": max_out})
        bot.patience = 300
        await bot.start()
        await bot.command(f"{fold(lab.nodes)} new firmware")
        card = await bot.card("Drain 4,000 nodes?")
        await asyncio.sleep(8)
        async with measured(bot, f"Approving 4,000 nodes, with max_out at {max_out}"):
            await bot.slack.click(APPROVER, card, "Approve")
            await bot.says(card, "drained in")
            await asyncio.sleep(5)


async def test_commands_for_4000_nodes(make_bot):
    """An approver has the Home tab open, so that is drawn again after each change."""
    with SlurmLab(4000) as lab:
        train = {"scheduler": "slurm", "slurm_conf": lab.conf}
        bot = await make_bot({"train": train})
        bot.patience = 300
        await bot.start()
        await bot.slack.open_home(APPROVER)
        for command in (
            "{} new firmware",
            "cordon {} new firmware",
            "note {} INC-7",
            "status {}",
            "cancel {}",
            "mute xid 79 {} 1h",
            "unmute all {}",
            "roll {} new firmware",
        ):
            async with measured(bot, f"For 4,000 nodes: {command.format('NODES')}"):
                await bot.command(command.format(fold(lab.nodes)))
                await asyncio.sleep(10)
