"""Commands and forms that name more nodes than one transaction takes. Here that is three."""

import pytest

from bot.drains import approving
from bot.model import revised
from handlers.slack import many_nodes
from tests.on_call.steps import home
from tests.world import ADMIN, MEMBER

EIGHT = [f"gpu0{n}" for n in range(1, 9)]


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(many_nodes, "AT_ONCE", 3)


def states(world):
    return {world.state(node) for node in EIGHT}


@pytest.fixture
def break_on_gpu05(monkeypatch, caplog):
    def propose(ledger, fleet, places, *more, real=approving.propose):
        result = real(ledger, fleet, places, *more)
        assert all(place.node != "gpu05" for place in places)
        return result

    monkeypatch.setattr(approving, "propose", propose)
    caplog.set_level("CRITICAL", "handlers.slack.context")


async def test_proposal_has_one_card_and_one_click_approves_it_all(world):
    assert "proposed a drain of gpu[01-08]" in await world.command("gpu[01-08] firmware", MEMBER)
    [card] = world.cards()
    await world.click("Approve", card)
    assert states(world) == {"out_of_service"}


async def test_each_command_reaches_every_node_and_answers_once(world):
    assert "cordon gpu[01-08] if" in await world.command("cordon gpu[01-08] firmware")
    assert (len(world.cards()), states(world)) == (1, {"cordoned"})
    assert "note to gpu[01-08]" in await world.command("note gpu[01-08] INC-7")
    assert {drain.note for drain in world.store.drains.open()} == {"INC-7"}
    assert "retired gpu[01-08]" in await world.command("retire gpu[01-08] sold")
    assert states(world) == {"retired"}
    assert "returning gpu[01-08]" in await world.command("return gpu[01-08] force back", ADMIN)
    assert states(world) == {"returned"}


async def test_nodes_without_a_drain_are_named_whichever_part_they_are_in(world):
    await world.command("gpu01,gpu08 firmware")
    reply = await world.command("cancel gpu[01-08]")
    assert "cancelled that for gpu01, gpu08" in reply
    assert "For gpu04, gpu05, gpu06: There is no open drain" in reply
    assert "gpu02, gpu03, gpu07 have no open drain" in reply


async def test_refusal_of_every_part_is_said_once(world):
    reply = await world.command("cancel gpu[01-08]")
    assert reply.count("There is no open drain") == 1


async def test_error_in_one_part_names_its_nodes_and_keeps_the_others(world, break_on_gpu05):
    reply = await world.command("gpu[01-08] firmware")
    assert "proposed a drain of gpu01, gpu02, gpu03, gpu07, gpu08." in reply
    assert "For gpu04, gpu05, gpu06: Something went wrong, and nothing was done." in reply
    assert [node for node in EIGHT if not world.state(node)] == ["gpu04", "gpu05", "gpu06"]
    assert len(world.cards()) == 1


async def test_error_in_the_first_part_leaves_the_rest_a_card(world, break_on_gpu05):
    await world.command("gpu[04-08] firmware")
    [card] = world.cards()
    assert "Drain 2 nodes?" in card.content


async def test_form_names_the_part_that_failed(world, break_on_gpu05):
    await world.command("", MEMBER)
    errors = await world.slack.submit(MEMBER, {"nodes": ["gpu[01-08]"], "reason": "noisy"})
    assert "For gpu04, gpu05, gpu06: Something went wrong" in errors["reason"]


async def test_override_passes_over_the_parts_that_have_their_slots(start):
    world = await start(max_out=3)
    await world.drain("gpu[01-08]")
    assert await world.give_reason("Override", "the hall is flooded") == {}
    assert states(world) == {"out_of_service"}


async def test_approver_of_one_cluster_changes_nothing_in_another(make_world):
    world = make_world(clusters=("train", "serve"))
    world.config.clusters["serve"] = revised(world.config.clusters["serve"], approvers=("USERVE",))
    await world.start()
    reply = await world.command("cordon serve/gpu[01-04] train/gpu[05-06] firmware", "USERVE")
    assert "For gpu05, gpu06: Only an approver of train" in reply
    assert {drain.cluster for drain in world.store.drains.open()} == {"serve"}
    assert len(world.store.drains.open()) == 4


async def test_command_that_waited_for_its_cluster_runs_once(make_world):
    world = make_world()
    world.cluster.down = True
    await world.start()
    await world.command("gpu[01-08] firmware")
    world.cluster.down = False
    await world.wait("5m")
    assert (len(world.cards()), states(world)) == (1, {"proposed"})
    assert "also asks" not in world.thread()


async def test_reply_tells_of_a_pause(world):
    await world.command("pause an upgrade")
    assert "has paused me" in await world.command("cordon gpu[01-08] firmware")


async def test_home_leaves_a_very_large_card_to_the_channel(world, monkeypatch):
    monkeypatch.setattr("integrations.slack.home.LARGEST_CARD", 3)
    await world.command("gpu[01-08] firmware")
    assert "See 1 card in the channel" in (await home(world, ADMIN)).content
    await world.command("gpu09 fan")
    tab = (await home(world, ADMIN)).content
    assert "Waiting for you: 2" in tab and "Drain gpu09?" in tab
    assert "and 1 more in the channel" in tab
