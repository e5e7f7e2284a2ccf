"""The process when its files can grow no more."""

import resource
from contextlib import closing

from bot.store import Store
from tests.world import APPROVER, WEBHOOK_TOKEN

UNLIMITED = resource.RLIM_INFINITY


async def test_full_disk_is_503_and_loses_nothing_that_was_acknowledged(slurm, on_slurm):
    bot = await on_slurm(poll="500ms")
    bot.patience = 120
    await bot.event("gpu0001")
    card = await bot.card("Drain gpu0001?")

    async def send(summary):
        body = {"node": "gpu0001", "summary": summary, "kind": summary, "severity": "info"}
        headers = {"Authorization": f"Bearer {WEBHOOK_TOKEN}"}
        return (await bot.http.post("/events", json=body, headers=headers)).status_code

    def leave_room(size):
        resource.prlimit(bot.process.pid, resource.RLIMIT_FSIZE, (size, UNLIMITED))

    journal = bot.database.with_name(f"{bot.database.name}-wal")
    leave_room(journal.stat().st_size + 200_000)
    answers = {f"sign-{n:02}": await send(f"sign-{n:02}") for n in range(60)}
    assert set(answers.values()) == {200, 503}
    leave_room(100_000)
    assert (await bot.http.get("/readyz")).status_code == 503
    assert (await bot.http.get("/healthz")).status_code == 200

    await bot.click("Approve", card)
    await bot.until(lambda: bot.slack.private(APPROVER))
    assert "nothing was done" in bot.slack.private(APPROVER)[-1].content
    assert (bot.state("gpu0001"), slurm.node_state("gpu0001")) == ("proposed", "idle")

    leave_room(UNLIMITED)
    answers["sign-last"] = await send("sign-last")
    await bot.click("Approve", card)
    await bot.reaches("gpu0001", "out_of_service")
    await bot.kill()
    with closing(Store(bot.database)) as store:
        stored = {signal.summary for signal in store.signals.all()}
    assert {name: 200 if name in stored else 503 for name in answers} == answers
    assert (answers["sign-last"], bot.posts()) == (200, [card])
