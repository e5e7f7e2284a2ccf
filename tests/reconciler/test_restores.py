"""After a restore, numbers are given out again. Nothing old may be taken for something new."""

import asyncio
import copy

import pytest

from bot.recovery import comparing
from tests.world import ADMIN, APPROVER, OWNER, alert


async def back_up(world):
    await world.stop()
    backup = world.config.database.read_bytes()
    await world.start()
    return backup


async def restore(world, backup):
    await world.stop()
    world.config.database.write_bytes(backup)
    await world.restart("1m")


def as_released(message):
    """The message as the first release would have drawn it, with no stamp."""
    message = copy.deepcopy(message)
    for block in message.blocks:
        block["block_id"] = block["block_id"].partition("@")[0]
    return message


@pytest.fixture(params=[copy.deepcopy, as_released], ids=["stamped", "released"])
def keep(request):
    return request.param


@pytest.mark.parametrize("label", ["Approve", "Cordon only", "Deny"])
async def test_old_card_does_not_answer_the_request_that_now_has_its_number(world, keep, label):
    backup = await back_up(world)
    await world.command("gpu01 fan")
    old = keep(world.card())
    await restore(world, backup)
    job = world.cluster.submit(["gpu02"])
    await world.command("gpu02 cable")
    assert world.store.drains.open()[0].request_id == 1
    assert "after a restore" in await world.click(label, old)
    assert "after a restore" in await world.choose("Deadline in 1 h", old)
    assert (world.state("gpu02"), job.restarts, world.cluster.writes) == ("proposed", 0, [])
    assert await world.click("Approve", keep(world.card("gpu02"))) == ""


async def test_old_home_tab_does_not_either(world, keep):
    backup = await back_up(world)
    await world.command("gpu01 fan")
    await world.slack.open_home(APPROVER)
    await world.settle()
    old = keep(world.slack.home(APPROVER))
    await restore(world, backup)
    await world.command("gpu02 cable")
    await world.click("Approve", old)
    assert world.state("gpu02") == "proposed"
    assert "after a restore" in world.slack.home(APPROVER).content


@pytest.mark.parametrize("label", ["Approve", "Deny"])
async def test_old_rolls_card_does_not_steer_a_new_roll(world, keep, label):
    backup = await back_up(world)
    await world.command("roll gpu[01-02] cables")
    old = keep(world.card())
    await restore(world, backup)
    await world.command("roll gpu[11-12] driver")
    assert "after a restore" in await world.click(label, old)
    assert world.store.rolls[1].state == "proposed"
    assert await world.click("Approve", keep(world.card())) == ""


async def test_old_storms_card_does_not_end_a_new_storm(start, keep):
    world = await start(storm={"nodes": 2})
    backup = await back_up(world)
    await world.alerts([alert(f"gpu0{number}") for number in range(1, 6)])
    await world.wait("5s")
    old = keep(world.card())
    await restore(world, backup)
    await world.alerts([alert(f"gpu1{number}") for number in range(1, 6)])
    await world.wait("5s")
    assert "after a restore" in await world.click("Dismiss", old)
    assert world.store.storms.raging()


async def test_owners_old_button_does_not_give_away_another_job(start, keep):
    world = await start(cluster={"owners": {"dana": OWNER}})
    backup = await back_up(world)
    world.cluster.submit(["gpu01"])
    await world.drain("gpu01")
    old = keep(world.slack.direct(OWNER)[-1])
    await restore(world, backup)
    other = world.cluster.submit(["gpu02"])
    await world.drain("gpu02")
    await world.click("Checkpointed", old, OWNER)
    await world.wait("10s")
    assert other.restarts == 0
    await world.click("Checkpointed", keep(world.slack.direct(OWNER)[-1]), OWNER)
    await world.wait("10s")
    assert other.restarts == 1


async def test_form_that_was_open_during_the_restore_does_nothing(world):
    backup = await back_up(world)
    await world.alert("gpu01", "critical")
    await world.click("Approve")
    await world.click("False alarm", user=ADMIN)
    await restore(world, backup)
    await world.alert("gpu02", "critical")
    errors = await world.slack.submit(ADMIN, {"reason": "a sensor"})
    assert "after a restore" in errors["reason"]
    assert world.state("gpu02") == "proposed"


async def test_card_that_is_ahead_of_the_backup_is_redrawn_and_then_works(world, keep):
    await world.command("gpu01 fan")
    backup, before = await back_up(world), keep(world.card())
    world.cluster.submit(["gpu01"])
    await world.wait("1m")
    ahead = keep(world.card())
    await restore(world, backup)
    if ahead.blocks[-1]["block_id"].count("@"):
        assert "read it again" in await world.click("Approve", ahead)
    assert await world.click("Cordon only", before) == ""
    assert world.state() == "cordoned"


async def test_bot_that_starts_paused_redraws_what_the_restore_has_undone(world):
    await world.command("gpu01 fan")
    await world.command("pause restored")
    backup = await back_up(world)
    await world.click("Deny")
    await restore(world, backup)
    assert "Approve" in world.card().buttons


async def test_number_on_a_node_is_given_to_no_new_request(world):
    backup = await back_up(world)
    for node in ("gpu01", "gpu02", "gpu03"):
        await world.drain(node)
    await restore(world, backup)
    await world.command("gpu04 cable")
    assert [world.cluster.node(f"gpu0{n}").marked_by for n in (1, 2, 3)] == [1, 2, 3]
    assert min(request.id for request in world.store.requests.all()) > 3
    assert world.state("gpu02") == "adopted"


@pytest.mark.parametrize("delay", ["a long list of jobs", "other long work"])
async def test_nor_to_an_alert_that_is_sorted_while_the_first_pass_waits(world, monkeypatch, delay):
    backup = await back_up(world)
    await world.drain("gpu01")
    await world.stop()
    world.config.database.write_bytes(backup)
    world.boot()
    world.receive("gpu02")

    async def other_work():
        async with world.bot.transactions.long_turn():
            pass

    reconciler = world.bot.reconcilers["train"]
    if delay == "a long list of jobs":
        monkeypatch.setattr(comparing, "RUNS_IN_A_SLICE", 1)
        world.cluster.submit(["gpu10"])
        first_pass = asyncio.gather(reconciler.turn())
    else:
        first_pass = asyncio.gather(other_work(), reconciler.turn())
    while not first_pass.done():
        await world.bot.triage.turn()
        await asyncio.sleep(0)
    await world.wait("30s")
    [new] = (drain for drain in world.store.drains.open() if drain.node == "gpu02")
    assert new.request_id > world.cluster.node("gpu01").marked_by


async def test_reservation_of_a_lost_move_is_not_reused_for_another_job(start):
    world = await start(cluster={"spares": "gpu[19-20]"})
    backup = await back_up(world)
    ids = []
    for nodes in (("gpu01", "gpu02"), ("gpu03", "gpu04")):
        world.trainer(nodes, saves_in=None)
        await world.alert(nodes[0], "critical")
        await world.click("Approve")
        ids += [move.id for move in world.store.moves.all()]
        await restore(world, backup)
    assert len(set(ids)) == 2
