"""A real Prometheus on loopback, with the shipped rules, a past, and an exporter to scrape."""

import asyncio
import json
import re
import subprocess
import time
from contextlib import asynccontextmanager, suppress

import httpx
import yaml
from aiohttp import web

from tests.labs.peers import ROOT, free_port, require
from tests.labs.process import until

INSTALL = "apt-get install --no-install-recommends prometheus"
SHIPPED = ROOT / "deploy/prometheus"
RULES = SHIPPED / "rules.yml"
PAST_MINUTES = 6 * 60
PREFIX = "DCGM_FI_DEV_"


def recorded_as():
    """For each of the exporter's metrics that the rules read, the series they copy it to."""
    [group] = yaml.safe_load(RULES.read_text())["groups"]
    return {
        PREFIX + field: rule["record"]
        for rule in group["rules"]
        if (found := re.search(rf"{PREFIX}\(?([A-Z_|]+)\W* < 2147483632", rule["expr"]))
        for field in found[1].split("|")
    }


class Exporter:
    """Speaks dcgm-exporter's format, for any number of nodes."""

    def __init__(self):
        self.port = free_port()
        self.pod = "trainer-0"
        self._now, self._past = {}, {}

    def set(self, node, gpu, field, value):
        self._now[PREFIX + field, node, gpu] = value

    def script(self, node, gpu, field, value):
        """`value` is a number, or a function of the minute: 0 is now, and -60 an hour ago."""
        self._past[PREFIX + field, node, gpu] = at = value if callable(value) else lambda _: value
        self.set(node, gpu, field, at(0))

    async def scrape(self, _):
        lines = (
            f"{_series(metric, self._exported(metric, node, gpu, value))} {value}\n"
            for (metric, node, gpu), value in sorted(self._now.items())
        )
        return web.Response(text="".join(lines))

    def history(self, now):
        """As OpenMetrics: what would have been scraped, and what the rules would have copied."""
        target, records, lines = {"instance": f"127.0.0.1:{self.port}"}, recorded_as(), []
        for (metric, node, gpu), at in sorted(self._past.items()):
            for minute in range(-PAST_MINUTES, 0):
                value = at(minute)
                scraped = self._exported(metric, node, gpu, value) | target | {"job": "dcgm"}
                sample = f"{value} {int(now) + 60 * minute}\n"
                lines.append(f"{_series(metric, scraped)} {sample}")
                lines.append(f"{_series(records[metric], identity(node, gpu) | target)} {sample}")
        return "".join(lines) + "# EOF\n"

    def _exported(self, metric, node, gpu, value):
        code = {"err_code": value} if metric.endswith("XID_ERRORS") else {}
        return identity(node, gpu) | {"device": f"nvidia{gpu}", "pod": self.pod} | code


def identity(node, gpu):
    return {
        "gpu": str(gpu),
        "UUID": f"GPU-{node}-{gpu}",
        "pci_bus_id": f"00000000:{0x3B + gpu:02X}:00.0",
        "Hostname": node,
    }


def _series(metric, labels):
    return metric + "{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}"


class Server:
    def __init__(self, url, http):
        self.url, self.http = url, http

    async def query(self, query):
        """The labels of each series in the answer."""
        answer = await self.http.get(f"{self.url}/api/v1/query", params={"query": query})
        return [each["metric"] for each in answer.raise_for_status().json()["data"]["result"]]

    async def has(self, query):
        with suppress(httpx.HTTPError):
            return await self.query(query)


@asynccontextmanager
async def prometheus(folder, exporter, *, alertmanager=None, rules=(RULES,)):
    """It scrapes, evaluates and resends every second. Nothing else is scaled."""
    program = require("prometheus", "promtool", install=INSTALL)
    data, config, log = (folder / name for name in ("tsdb", "prometheus.yml", "prometheus.log"))
    await _backfill(folder / "history.om", exporter.history(time.time()), data)
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(path) for path in rules],
        "scrape_configs": [{"job_name": "dcgm", **_at(f"127.0.0.1:{exporter.port}")}],
        "alerting": {"alertmanagers": [_at(alertmanager)] if alertmanager else []},
    }
    config.write_text(json.dumps(settings))
    app = web.Application()
    app.router.add_get("/metrics", exporter.scrape)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", exporter.port).start()
    address = f"127.0.0.1:{free_port()}"
    with log.open("w") as out:
        process = await asyncio.create_subprocess_exec(
            program,
            f"--config.file={config}",
            f"--storage.tsdb.path={data}",
            f"--web.listen-address={address}",
            "--rules.alert.resend-delay=1s",
            env={},
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=out,
        )
    try:
        async with httpx.AsyncClient(trust_env=False) as http:
            server = Server(f"http://{address}", http)
            await until(lambda: server.has("up == 1"), explain=log.read_text)
            yield server
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
        await runner.cleanup()


def _at(address):
    return {"static_configs": [{"targets": [address]}]}


async def _backfill(source, history, data):
    source.write_text(history)
    promtool = require("promtool", install=INSTALL)
    argv = (promtool, "tsdb", "create-blocks-from", "openmetrics", source, data)
    done = await asyncio.to_thread(subprocess.run, argv, capture_output=True, text=True, env={})
    assert done.returncode == 0, done.stderr
