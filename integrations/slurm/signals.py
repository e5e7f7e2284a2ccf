"""Asking a job to checkpoint, with the signal that it chose."""

import re

from bot.model import Workload
from bot.ports import Refused
from bot.prose import clean
from integrations.slurm import jobs
from integrations.slurm.controller import NO_SUCH_JOB, Controller

_SIGNAL = re.compile(r"(B:)?(USR1|USR2|TERM|INT|HUP)")


async def send(slurm: Controller, work: Workload, signal: str) -> None:
    if not (chosen := _SIGNAL.fullmatch(signal)):
        raise Refused(
            f"{clean(signal, 40)!r} is not a checkpoint signal. "
            "Use USR1, USR2, TERM, INT or HUP, with B: in front for the batch shell."
        )
    to_shell, name = chosen.groups()
    rows = await slurm.job(work.id)
    if not rows or any(row["State"] != "RUNNING" or jobs.run_of(row) != work.run for row in rows):
        return
    if to_shell and rows[0]["BatchFlag"] == "0":
        raise Refused(
            f"Job {work.id} is interactive, so it has no batch shell to signal. "
            f"Have it ask for signal={name}."
        )
    await slurm.commands.run(
        # Without the state, scancel retries for over a minute if the job has just been requeued.
        *("scancel", "--state=RUNNING", f"--signal={name}", *(["--batch"] if to_shell else [])),
        work.id,
        harmless=(NO_SUCH_JOB, "already completing or completed"),
    )
