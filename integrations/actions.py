"""A site's repair actions that are programs on this machine, or webhooks."""

import asyncio
import os
import re
import signal
from contextlib import suppress

import httpx

from bot.config import RepairAction
from bot.model import CheckOutput, Drain
from bot.prose import duration

MAX_OUTPUT = 64 * 1024


class Actions:
    def __init__(self, http: httpx.AsyncClient) -> None:
        self._http = http

    async def perform(self, name: str, action: RepairAction, drain: Drain) -> CheckOutput:
        facts = {
            "action": name,
            "cluster": drain.cluster,
            "node": drain.node,
            "reason": drain.reason,
        }
        try:
            async with asyncio.timeout(action.timeout):
                if action.url:
                    return await self._post(str(action.url), facts)
                return await _run(action.run, facts)
        except TimeoutError:
            return CheckOutput(None, f"It did not end within {duration(action.timeout)}.")

    async def _post(self, url: str, facts: dict[str, str]) -> CheckOutput:
        try:
            answer = await self._http.post(url, json=facts, timeout=None)
        except httpx.HTTPError as error:
            # The URL is often a secret, so it stays out of the message.
            return CheckOutput(None, f"Its url cannot be reached ({type(error).__name__}).")
        if answer.is_success:
            return CheckOutput(0, answer.text[:MAX_OUTPUT])
        return CheckOutput(None, f"Its url answered {answer.status_code}.")


async def _run(words: tuple[str, ...], facts: dict[str, str]) -> CheckOutput:
    """The reason is anyone's text, so it goes only in the environment, never in an argument."""
    argv = [re.sub(r"\{(node|cluster)\}", lambda found: facts[found[1]], word) for word in words]
    try:
        process = await asyncio.create_subprocess_exec(
            *argv,
            env=os.environ | {f"DRAINBOT_{key.upper()}": value for key, value in facts.items()},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        return CheckOutput(None, f"Cannot run {argv[0]}: {error.strerror}.")
    assert process.stdout
    tail = b""
    try:
        while chunk := await process.stdout.read(MAX_OUTPUT):
            tail = (tail + chunk)[-MAX_OUTPUT:]
        return CheckOutput(await process.wait(), tail.decode(errors="replace"))
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
