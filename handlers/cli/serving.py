"""The commands that keep running. They import Bolt late, so that the others start quickly."""

import asyncio
import logging
import os

import click

from handlers.cli.options import config_option
from handlers.config import Config, load_secrets
from integrations import schedulers


@click.command()
@config_option
def serve(config: Config) -> None:
    """Run the bot."""
    from handlers.service import running, until_told_to_stop

    async def run() -> None:
        async with running(config, secrets, schedulers.connect(config.clusters)):
            await until_told_to_stop()

    secrets = load_secrets()
    _prepare(logging.INFO)
    asyncio.run(run())


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: any free port.")
def demo(port: int) -> None:
    """Try the bot on a simulated fleet, in your browser."""
    from handlers.demo import run_demo

    _prepare(logging.WARNING)
    asyncio.run(run_demo(port))


def _prepare(level: int) -> None:
    # Libraries stay at WARNING: at INFO they log URLs and bodies, some of which are secrets.
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    for name in ("bot", "handlers", "integrations"):
        logging.getLogger(name).setLevel(level)
    # Once read, secrets are kept from child processes; and Bolt would act on these by itself.
    for name in [name for name in os.environ if name.startswith(("SLACK_", "DRAINBOT_WEBHOOK_"))]:
        del os.environ[name]


COMMANDS = [serve, demo]
