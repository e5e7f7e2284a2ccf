"""Play the history of one seed."""

import logging
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.simulation.bugs import InjectedBug
from tests.simulation.history import History
from tests.simulation.job_history import JobHistory
from tests.simulation.large_job_history import LargeJobHistory
from tests.simulation.spare_history import SpareHistory


class Failure(AssertionError):
    def __init__(self, seed, cause, story):
        replay = f"make simulate SEED={seed}"
        super().__init__(f"seed {seed}: {type(cause).__name__}: {cause}; replay with `{replay}`")
        self.story = story


async def play(seed):
    """Gives the history's world, or raises Failure."""
    with tempfile.TemporaryDirectory() as folder, _errors_logged() as errors:
        history = _kind_of(seed)(Path(folder), seed)
        try:
            await history.run()
            if real := [error for error in errors if not isinstance(error, InjectedBug)]:
                raise real[0]
        except Exception as error:
            raise Failure(seed, error, history.world.story) from error
        finally:
            await history.world.stop()
        return history.world


def _kind_of(seed):
    if seed % 20 == 8:
        return LargeJobHistory
    return History if seed % 2 else SpareHistory if seed % 10 == 4 else JobHistory


@contextmanager
def _errors_logged():
    """A step or a handler that hits a bug logs it, and carries on."""
    errors, handler = [], logging.Handler(logging.ERROR)
    handler.emit = lambda record: record.exc_info and errors.append(record.exc_info[1])
    logging.root.addHandler(handler)
    try:
        yield errors
    finally:
        logging.root.removeHandler(handler)
