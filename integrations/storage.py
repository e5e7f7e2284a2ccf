"""Stat checkpoint markers on shared storage, which may hang, at paths that any user can choose."""

import asyncio
import os
import stat
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path

from bot.model import Marker

PATIENCE = 0.5
MAX_HUNG = 32
_HANGS = Marker(problem="cannot be read, since its file system does not answer")
_OUTSIDE = Marker(problem="is outside shared storage, where a new node could not read it")


class SharedStorage:
    def __init__(self) -> None:
        self._running: dict[tuple[str, int | None], Future[Marker]] = {}

    async def look(self, path: str, roots: Sequence[str], uid: int | None) -> Marker:
        if not _is_under(os.path.normpath(path), roots):
            return _OUTSIDE
        self._running = {key: each for key, each in self._running.items() if not each.done()}
        if (path, uid) in self._running or len(self._running) >= MAX_HUNG:
            return _HANGS
        future = self._running[path, uid] = Future()
        future.set_running_or_notify_cancel()
        # A pool's threads are joined at exit, so one hung call would keep the process alive.
        threading.Thread(
            target=lambda: future.set_result(_look(path, roots, uid)), daemon=True
        ).start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(future), PATIENCE)
        except TimeoutError:
            return _HANGS


def _look(path: str, roots: Sequence[str], uid: int | None) -> Marker:
    try:
        real = os.path.realpath(path)
        # Decided before the stat, so that the answer does not tell what exists outside.
        if not _is_under(real, [os.path.realpath(root) for root in roots]):
            return _OUTSIDE
        found = os.lstat(real)
        if os.path.realpath(real) != real:
            return _OUTSIDE
    except FileNotFoundError:
        return Marker(stamp="")
    except OSError as error:
        return Marker(problem=f"cannot be read ({error.strerror})")
    if not stat.S_ISREG(found.st_mode):
        return Marker(problem="is not a regular file")
    if uid is not None and found.st_uid != uid:
        return Marker(problem="does not belong to the job's user")
    return Marker(stamp=f"{found.st_mtime_ns}:{found.st_ino}", written_at=found.st_mtime)


def _is_under(path: str, roots: Sequence[str]) -> bool:
    return any(Path(path).is_relative_to(os.path.normpath(root)) for root in roots)
