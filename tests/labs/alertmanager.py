"""A real Alertmanager on loopback, with one webhook receiver."""

import asyncio
import json
import subprocess
from contextlib import asynccontextmanager, suppress

import httpx

from tests.labs.peers import free_port, require
from tests.labs.process import until

INSTALL = "apt-get install --no-install-recommends prometheus-alertmanager"


class Alertmanager:
    def __init__(self, http):
        self._http = http
        self.address = http.base_url.netloc.decode()

    async def fire(self, summary, **labels):
        """What Prometheus does when a rule fires."""
        alert = {"labels": labels, "annotations": {"summary": summary}}
        (await self._http.post("/api/v2/alerts", json=[alert])).raise_for_status()

    async def is_ready(self):
        with suppress(httpx.TransportError):
            return (await self._http.get("/-/ready")).is_success


@asynccontextmanager
async def alertmanager(folder, url, token):
    """It posts to `url` at once, and repeats itself every second."""
    program = require("prometheus-alertmanager", install=INSTALL)
    webhook = {"url": url, "http_config": {"authorization": {"credentials": token}}}
    timing = {"group_wait": "0s", "group_interval": "1s", "repeat_interval": "1s"}
    config, log = folder / "alertmanager.yml", folder / "alertmanager.log"
    config.write_text(
        json.dumps(
            {
                "route": {"receiver": "drainbot", "group_by": ["alertname"], **timing},
                "receivers": [{"name": "drainbot", "webhook_configs": [webhook]}],
            }
        )
    )
    address = f"127.0.0.1:{free_port()}"
    with log.open("w") as out:
        process = await asyncio.create_subprocess_exec(
            program,
            f"--config.file={config}",
            f"--storage.path={folder / 'alertmanager'}",
            f"--web.listen-address={address}",
            # Empty, or it would gossip on every interface.
            "--cluster.listen-address=",
            env={},
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=out,
        )
    try:
        async with httpx.AsyncClient(base_url=f"http://{address}", trust_env=False) as http:
            lab = Alertmanager(http)
            await until(lab.is_ready, explain=log.read_text)
            yield lab
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
