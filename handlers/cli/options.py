"""What the subcommands share."""

import getpass
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import click

from bot.ledger import Books, Ledger
from bot.model import Actor, Role
from bot.prose import clean
from bot.store import Store
from bot.units import parse_duration
from handlers.config import Config, load_config

config_option = click.option(
    "--config",
    "-c",
    metavar="FILE",
    default="drainbot.toml",
    envvar="DRAINBOT_CONFIG",
    show_default=True,
    callback=lambda _context, _parameter, path: load_config(Path(path)),
    help="The configuration file.",
)


class _Duration(click.ParamType[float]):
    name = "duration"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        try:
            return value if isinstance(value, float) else parse_duration(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


DURATION = _Duration()


def operator() -> Actor:
    """Whoever can write to the database could do anything to it, so they count as an admin."""
    try:
        login = os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        login = str(os.getuid())
    return Actor(f"cli:{clean(login, 60)}", Role.ADMIN)


@contextmanager
def ledger_of(config: Config) -> Iterator[Ledger]:
    with (
        closing(Store(config.database)) as store,
        Books(store, config.site, time.time).open(operator()) as ledger,
    ):
        yield ledger


@contextmanager
def reading_from(config: Config) -> Iterator[Store]:
    """Reading makes no file, which might then belong to the wrong user."""
    with closing(Store(config.database if config.database.exists() else Path(":memory:"))) as store:
        yield store
