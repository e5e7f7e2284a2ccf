"""Take each guard out once, in a copy of the tree, and see its test fail."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from tests.simulation.guards import GUARDS

ROOT = Path(__file__).parents[2]
TESTS_FAILED = 1
# Without a guard, the bot may loop.
TIME_LIMIT = 120


def find_test(name):
    files = sorted(ROOT.glob("tests/**/test_*.py"))
    found = next((path for path in files if f"def {name}(" in path.read_text()), None)
    return found and f"{found.relative_to(ROOT)}::{name}"


def _copy_tree(copy):
    for folder in ("bot", "handlers", "integrations", "tests"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", copy)
    shutil.copy(ROOT / "manifest.yml", copy)


def _pytest(copy, names, **environment):
    command = [sys.executable, "-m", "pytest", "-qx", "--tb=line", *map(find_test, names)]
    return subprocess.run(
        command,
        cwd=copy,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=TIME_LIMIT,
    )


def _is_caught(copy, guard):
    path = copy / guard.file
    source = path.read_text()
    if source.count(guard.code) != 1:
        raise click.ClickException(f"{guard.file} no longer has, once: {guard.code}")
    path.write_text(source.replace(guard.code, guard.without))
    try:
        # Bytecode is matched by size and second, so one mutant's could be taken for the next's.
        result = _pytest(copy, [guard.test], PYTHONDONTWRITEBYTECODE="1")
    except subprocess.TimeoutExpired:
        return False
    finally:
        path.write_text(source)
    return result.returncode == TESTS_FAILED


@click.command()
@click.argument("words", nargs=-1)
def main(words):
    """With WORDS, only the guards that have one of them in their name."""
    guards = [guard for guard in GUARDS if any(word in guard.name for word in words or [""])]
    if not guards:
        raise click.ClickException(f"no guard has {' or '.join(words)} in its name")
    survivors = 0
    with tempfile.TemporaryDirectory() as folder:
        _copy_tree(copy := Path(folder))
        if (whole := _pytest(copy, {guard.test for guard in guards})).returncode:
            raise click.ClickException(f"tests fail with every guard in place:\n{whole.stdout}")
        for guard in guards:
            caught = _is_caught(copy, guard)
            survivors += not caught
            verdict = "caught  " if caught else "SURVIVED"
            print(f"{verdict} rule {guard.rule:2}: {guard.name}", flush=True)
    print(f"The tests caught the loss of {len(guards) - survivors} of {len(guards)} guards.")
    raise SystemExit(bool(survivors))


if __name__ == "__main__":
    main()
