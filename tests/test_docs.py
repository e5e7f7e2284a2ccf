"""The manual says what the code does."""

from bot.lifecycle import diagram
from handlers.slack.commands import COMMANDS
from tests.labs.peers import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text()


def test_state_diagram_is_the_transition_table():
    assert diagram() in page("architecture.md")


def test_every_slash_command_is_in_the_guide():
    assert [verb for verb in COMMANDS if f"`/drain {verb}" not in page("on-call.md")] == []


def test_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [path.name for path in (ROOT / "docs").glob("*.md") if path.name not in readme] == []
