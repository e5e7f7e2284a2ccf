"""The demo: the real bot, between a simulated fleet and a stand-in for Slack.

It reads no configuration, token or cluster of this machine.
"""

import random
import secrets
import tempfile
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path

import click
from pydantic import SecretStr

from bot.config import Check, ClusterSettings, Policy
from bot.core import Bot
from bot.model import Node, Place
from handlers.config import Config, ConfigError, HttpSettings, Secrets
from handlers.service import running, until_told_to_stop
from integrations.alerts import read_events
from integrations.simulated.fleet import SimulatedCluster
from integrations.simulated.page import add_page
from integrations.simulated.slack import SlackServer, Workspace
from integrations.slack.settings import SlackSettings

ON_CALL, OWNER = "U0ONCALL", "U0OWNER"
PEOPLE = {ON_CALL: "on-call (an approver)", OWNER: "a job's owner"}
POLICY = {"max_out": 4, "drain_deadline": "45s", "poll": "1s"}


def simulated_fleet() -> dict[str, SimulatedCluster]:
    names = [f"gpu-{number:03}" for number in range(1, 17)]
    train = SimulatedCluster(
        time.time,
        [
            Node(name, rack=f"r{index // 4 + 1}", gpus=8, gpu_model="H100")
            for index, name in enumerate(names)
        ],
    )
    train.stop_seconds = train.check_seconds = 3
    train.submit(names[:4], name="llama-70b", owner="research", age=41 * 60)
    train.submit(names[4:6], name="eval-sweep", owner="research", age=15 * 60)
    train.submit(
        names[6:7], name="notebook", owner="research", age=3600, protected="is interactive"
    )
    return {"train": train}


class Faults:
    """What the page's buttons do."""

    def __init__(self, clusters: Mapping[str, SimulatedCluster]) -> None:
        self._clusters = clusters
        self.bot: Bot | None = None

    def buttons(self) -> dict[str, Callable[[], Awaitable[None]]]:
        ecc = "GPU 3: correctable memory errors are accelerating (12 → 340 an hour)"
        return {
            "Memory errors under a big job": partial(
                self._alert, "gpu-002", "ecc-single-bit", "warning", ecc
            ),
            "GPU falls off the bus": partial(
                self._alert,
                "gpu-005",
                "missing-gpu",
                "critical",
                "GPU 6 has fallen off the bus (Xid 79)",
            ),
            "NVLink errors under a notebook": partial(
                self._alert, "gpu-007", "nvlink", "warning", "GPU 0: NVLink CRC errors on link 11"
            ),
            "An admin drains a node by hand": self._drain_by_hand,
        }

    async def _alert(self, node: str, kind: str, severity: str, summary: str) -> None:
        event = {"node": node, "kind": kind, "severity": severity, "summary": summary}
        if self.bot:
            self.bot.receive(read_events(event, time.time()).signals)

    async def _drain_by_hand(self) -> None:
        self._clusters["train"].drain_by_hand(f"gpu-{random.randint(13, 16):03}", "PSU swap")

    def fleet(self) -> list[dict[str, str]]:
        places = self.bot.fleet.search("", 1000) if self.bot else []
        return [self._tile(place) for place in places]

    def _tile(self, place: Place) -> dict[str, str]:
        cluster = self._clusters[place.cluster]
        node = cluster.node(place.node)
        state = ("idle", "busy", "out", "draining")[
            2 * (not cluster.is_open(node.name)) + node.busy
        ]
        return {"cluster": place.cluster, "node": node.name, "state": state, "detail": node.reason}


async def run_demo(port: int) -> None:
    workspace, clusters = Workspace(), simulated_fleet()
    workspace.names |= {ON_CALL: "on-call", OWNER: "job-owner"}
    server, faults = SlackServer(workspace), Faults(clusters)
    add_page(server, PEOPLE, faults.buttons(), faults.fleet)
    try:
        await server.start(port)
    except OSError as error:
        raise ConfigError(
            f"cannot listen on port {port} ({error.strerror}); choose another with --port"
        ) from None
    settings = ClusterSettings(
        policy=Policy.model_validate(POLICY),
        owners={"research": OWNER},
        checks=(Check(name="health", command="nhc"), Check(name="memtest", command="memtest")),
    )
    tokens = Secrets.model_construct(
        slack_bot_token=SecretStr(workspace.bot_token),
        slack_app_token=SecretStr(workspace.app_token),
        drainbot_webhook_token=SecretStr(secrets.token_hex()),
    )
    try:
        with tempfile.TemporaryDirectory(prefix="drainbot-demo-") as folder:
            config = Config(
                database=Path(folder, "demo.db"),
                slack=SlackSettings(
                    channel=workspace.channel,
                    approvers=(ON_CALL,),
                    mention=ON_CALL,
                    api_url=server.api_url,
                ),
                http=HttpSettings(listen="127.0.0.1:0"),
                clusters=dict.fromkeys(clusters, settings),
            )
            async with running(config, tokens, clusters) as service:
                faults.bot = service.bot
                await server.connected()
                click.echo(f"The demo is at {server.url}/  (a simulation; Ctrl-C ends it)")
                await until_told_to_stop()
    finally:
        await server.stop()
