"""`make teeth` and the page of guarantees keep up with the code."""

import re

import pytest

from tests.simulation.guards import GUARDS
from tests.simulation.teeth import ROOT, find_test


@pytest.mark.parametrize("guard", GUARDS, ids=lambda guard: guard.name)
def test_guard_is_in_the_source_once_and_can_be_taken_out(guard):
    source = (ROOT / guard.file).read_text()
    assert source.count(guard.code) == 1
    compile(source.replace(guard.code, guard.without), guard.file, "exec")
    assert find_test(guard.test)


def test_every_test_that_the_guarantees_name_exists():
    names = re.findall(r"`(test_\w+)`", (ROOT / "docs" / "guarantees.md").read_text())
    assert names
    assert [name for name in names if not find_test(name)] == []
