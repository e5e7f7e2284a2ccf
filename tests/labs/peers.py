"""Finding the real programs and the sample data that some tests need."""

import os
import shutil
import socket
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SEARCH_PATH = os.pathsep.join([str(ROOT / ".peers/bin"), os.environ["PATH"], "/usr/sbin"])


def require(*programs, install):
    """The path of the first program. Without all of them the test skips, or fails in CI."""
    paths = [shutil.which(program, path=SEARCH_PATH) for program in programs]
    if not all(paths):
        give_up = pytest.fail if os.environ.get("DRAINBOT_REQUIRE_PEERS") else pytest.skip
        give_up(f"needs {', '.join(programs)}: {install}")
    return paths[0]


def sample(name):
    """Other people's captured data, which is not ours to ship."""
    path = ROOT.parent / "shared/samples" / name
    if not path.exists():
        pytest.skip("needs the third-party samples in ../shared/samples")
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
