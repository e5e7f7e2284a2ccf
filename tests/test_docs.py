"""The manual says what the code does."""

import re
import sqlite3
import time
from contextlib import closing

import handlers.slack.roll_commands  # noqa: F401
from bot.lifecycle import diagram
from handlers.slack.commands import COMMANDS
from tests.labs.peers import ROOT
from tests.world import ADMIN


def page(name):
    return (ROOT / "docs" / name).read_text()


def test_state_diagram_is_the_transition_table():
    assert diagram() in page("architecture.md")


def test_every_slash_command_is_in_the_guide():
    assert [verb for verb in COMMANDS if f"`/drain {verb}" not in page("on-call.md")] == []


def test_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [path.name for path in (ROOT / "docs").glob("*.md") if path.name not in readme] == []


async def test_example_queries_run_and_find_a_forced_return(world):
    world.now = time.time()
    await world.drain()
    await world.command("return gpu01 force it is fine", ADMIN)
    queries = re.findall(r"```sql\n(.*?)```", page("reports.md"), re.DOTALL)
    with closing(sqlite3.connect(world.config.database)) as db:
        assert [len(db.execute(query).fetchall()) for query in queries] == [1, 1, 1]
