"""A flood of alerts into `drainbot serve`, beside a real Alertmanager, in alternate rounds."""

import asyncio
import json
import time
from contextlib import asynccontextmanager, closing
from datetime import UTC, datetime

import aiohttp
from aiohttp import test_utils, web

from bot.store import Store
from bot.units import MINUTE
from tests.bench.figures import Timings, report
from tests.labs.alertmanager import alertmanager
from tests.labs.slurm import SlurmLab
from tests.world import APPROVER, MEMBER, WEBHOOK_TOKEN

NODES, GPUS, PER_POST, ROUNDS = 1250, 8, 100, 3
CLICK_EVERY, LONGEST_CLICK = 0.05, 0.3


def gpu_alert(node, gpu, name, severity, kind, moment):
    """With the labels that dcgm-exporter and Prometheus put on it."""
    return {
        "labels": {
            "alertname": name,
            "severity": severity,
            "kind": kind,
            "Hostname": node,
            "instance": f"{node}:9400",
            "job": "dcgm-exporter",
            "gpu": str(gpu),
            "UUID": f"GPU-{node}-5fd4-9c2b-77e1-00000000000{gpu}",
            "device": f"nvidia{gpu}",
            "pci_bus_id": f"00000000:{gpu + 1}B:00.0",
            "modelName": "NVIDIA H100 80GB HBM3",
            "DCGM_FI_DRIVER_VERSION": "580.65.06",
        },
        "annotations": {"summary": f"GPU {gpu}: {name} is firing"},
        "startsAt": datetime.fromtimestamp(moment, UTC).isoformat(),
    }


def posts_of(nodes):
    now = datetime.now(UTC).timestamp()
    alerts = [
        gpu_alert(node, gpu, "GpuDoubleBitError", "critical", "ecc-double-bit", now)
        for node in nodes
        for gpu in range(GPUS)
    ]
    return [alerts[start : start + PER_POST] for start in range(0, len(alerts), PER_POST)]


@asynccontextmanager
async def receiver():
    """Takes Alertmanager's own webhooks, so that it spends no time on retries."""

    async def take(_):
        return web.Response()

    async with test_utils.RawTestServer(take, host="127.0.0.1") as server:
        yield str(server.make_url("/"))


async def send(url, bodies, timings):
    """One after another, on one connection."""
    encoded = [json.dumps(body).encode() for body in bodies]
    headers = {"Authorization": f"Bearer {WEBHOOK_TOKEN}", "Content-Type": "application/json"}
    async with aiohttp.ClientSession(headers=headers, raise_for_status=True) as http:
        with timings.round():
            for body in encoded:
                async with http.post(url, data=body) as response:
                    await response.read()


async def clicking(bot, card, timings, work):
    """A member's click is refused, so it can be repeated, but only inside its transaction."""
    task = asyncio.create_task(work)
    while not task.done():
        with timings.round():
            await bot.slack.click(MEMBER, card, "Approve")
        await asyncio.wait([task], timeout=CLICK_EVERY)
    await task


async def test_flood_of_alerts(make_bot, tmp_path_factory):
    ours, theirs = Timings("drainbot, on disk"), Timings("Alertmanager, in memory")
    sorted_, clicks = Timings("drainbot, until all are sorted and shown"), Timings("a click")
    dismissal, later = Timings("the click on Dismiss"), Timings("a click after it")
    proposed, posted = Timings("Dismiss until all are proposed and shown"), []

    async def one_round(lab):
        bystander, *nodes = lab.nodes
        posts, folder = posts_of(nodes), tmp_path_factory.mktemp("alertmanager")
        async with receiver() as url, alertmanager(folder, url, WEBHOOK_TOKEN) as peer:
            await send(f"http://{peer.address}/api/v2/alerts", posts, theirs)

        train = {"scheduler": "slurm", "slurm_conf": lab.conf}
        bot = await (await make_bot({"train": train})).start()
        await bot.event(bystander)
        card = await bot.card(f"Drain {bystander}?")
        with closing(Store(bot.database)) as store:

            def is_at_rest():
                stale = any(storm.redraw_at for storm in store.storms.raging())
                # A second call to on-call stays in the outbox for five minutes, on purpose.
                unsent = any(each.not_before < time.time() + MINUTE for each in store.outbox.all())
                return not (store.signals.pending(0, 1) or stale or unsent)

            async def flood():
                with sorted_.round():
                    await send(f"{bot.url}/alerts", [{"alerts": each} for each in posts], ours)
                    await bot.until(is_at_rest)

            async def dismiss():
                with proposed.round():
                    with dismissal.round():
                        await bot.slack.click(APPROVER, storm, "Dismiss")
                    await bot.until(lambda: not store.signals.held_nodes("train", 1))
                    await bot.until(is_at_rest)

            await clicking(bot, card, clicks, flood())
            storm = await bot.card(f"{NODES:,} nodes at once")
            assert f"of {NODES * GPUS:,} alerts" in storm.content
            posted.append(len(bot.slack.posts()) + len(bot.slack.thread(storm)) - 1)
            await clicking(bot, card, later, dismiss())
            assert len(store.drains.proposed()) == NODES + 1
        await bot.terminate()

    with SlurmLab(NODES + 1) as lab:
        for _ in range(ROUNDS):
            await one_round(lab)

    ratio, longest = ours.median / theirs.median, max(clicks.seconds)
    report(
        f"{NODES * GPUS:,} alerts over {NODES:,} nodes, in posts of {PER_POST}",
        [ours, theirs, sorted_],
        f"{ratio:.1f} times Alertmanager; at most 3",
        met=ratio <= 3,
    )
    report("Slack posts for them", [], f"{max(posted)}; at most 15", met=max(posted) <= 15)
    result = f"the longest took {longest * 1000:,.0f} ms; at most 300"
    report("Clicks meanwhile", [clicks], result, met=longest <= LONGEST_CLICK)
    longest = max(*dismissal.seconds, *later.seconds)
    result = f"the longest click took {longest * 1000:,.0f} ms; Slack allows 3,000"
    report("Dismissing that storm", [dismissal, later, proposed], result, met=longest <= 3)
