"""Commands and forms that name more nodes than one transaction takes. Here that is three."""

import pytest

from bot.config import ClusterSettings
from bot.drains import approving
from bot.model import DeferredCommand, revised
from bot.store import StoreError
from handlers.slack import many_nodes
from tests.on_call.steps import home
from tests.world import ADMIN, HOOK_URL, MEMBER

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
    await world.command("gpu[01,04-06,08] firmware")
    reply = await world.command("cancel gpu[01-08]")
    assert "cancelled that for gpu01, gpu04, gpu05, gpu06, gpu08" in reply
    assert "gpu02, gpu03, gpu07 have no open drain" in reply


@pytest.mark.parametrize(
    ("command", "refusal"),
    [
        ("cancel gpu[11-18]", "There is no open drain"),
        ("repair gpu[01-08] rebot", "no action rebot"),
        ("return gpu[01-08] force now", "Only an admin"),
    ],
)
async def test_refusal_of_every_part_is_said_once(world, command, refusal):
    await world.drain("gpu[04-08]")
    assert (await world.command(command)).count(refusal) == 1


async def test_refused_part_is_named_before_single_nodes(world):
    await world.drain("gpu[01-02]")
    await world.command("gpu[03-06] fan")
    reply = await world.command("done gpu[01-06]")
    assert reply.index("For gpu04, gpu05, gpu06 in train") < reply.index("gpu03")


async def test_error_in_one_part_names_its_nodes_and_keeps_the_others(world, break_on_gpu05):
    reply = await world.command("gpu[01-08] firmware")
    assert "proposed a drain of gpu01, gpu02, gpu03, gpu07, gpu08." in reply
    assert "For gpu04, gpu05, gpu06 in train: Something went wrong, and nothing was done." in reply
    assert [node for node in EIGHT if not world.state(node)] == ["gpu04", "gpu05", "gpu06"]
    assert len(world.cards()) == 1


async def test_error_in_the_first_part_leaves_the_rest_a_card(world, break_on_gpu05):
    await world.command("gpu[04-08] firmware")
    [card] = world.cards()
    assert "Drain 2 nodes?" in card.content


async def test_form_names_the_part_that_failed(world, break_on_gpu05):
    await world.command("", MEMBER)
    errors = await world.slack.submit(MEMBER, {"nodes": ["gpu[01-08]"], "reason": "noisy"})
    assert (
        "done for 5 nodes. For gpu04, gpu05, gpu06 in train: Something went wrong"
        in errors["reason"]
    )


async def test_override_passes_over_the_parts_that_have_their_slots(start):
    world = await start(max_out=3)
    await world.drain("gpu[01-08]")
    assert await world.give_reason("Override", "the hall is flooded") == {}
    assert states(world) == {"out_of_service"}


@pytest.mark.parametrize("verb", ["cordon", "note"])
async def test_approver_of_only_one_of_the_clusters_changes_nothing(make_world, verb):
    world = make_world(clusters=("train", "serve"))
    world.config.clusters["serve"] = revised(world.config.clusters["serve"], approvers=("USERVE",))
    await world.start()
    reply = await world.command(f"{verb} serve/gpu[01-04] train/gpu[05-06] firmware", "USERVE")
    assert reply.startswith("Only an approver of train")
    assert world.log() == []


async def test_action_that_powers_off_in_only_one_of_the_clusters_is_refused(make_world):
    world = make_world(clusters=("train", "serve"))
    for name, is_off in (("train", True), ("serve", False)):
        actions = {"cycle": {"url": HOOK_URL, "powers_off": is_off}}
        world.config.clusters[name] = ClusterSettings(policy={"max_out": 10}, actions=actions)
    await world.start()
    await world.drain("train/gpu[01-03]")
    await world.drain("serve/gpu[01-03]")
    assert "not the same" in await world.command("repair train/gpu[01-03] serve/gpu[01-03] cycle")
    await world.wait("1m")
    assert world.hooks == []


async def test_command_that_waited_for_its_cluster_runs_once(make_world):
    world = make_world()
    world.cluster.down = True
    await world.start()
    await world.command("gpu[01-08] firmware")
    world.cluster.down = False
    await world.wait("5m")
    assert (len(world.cards()), states(world)) == (1, {"proposed"})
    assert "also asks" not in world.thread()


async def test_command_that_is_deferred_between_the_parts_of_another_is_run_too(
    make_world, monkeypatch
):
    def propose(ledger, fleet, places, *more, real=approving.propose):
        if places[0].node == "gpu04":
            later = DeferredCommand(at=ledger.now, actor=MEMBER, text="gpu09 fan", reply_to=url)
            ledger.store.deferred_commands.add(later)
        return real(ledger, fleet, places, *more)

    monkeypatch.setattr(approving, "propose", propose)
    world = make_world()
    world.cluster.down = True
    await world.start()
    await world.command("gpu[01-08] firmware")
    url = world.store.deferred_commands.all()[0].reply_to
    world.cluster.down = False
    await world.wait("5m")
    assert world.state("gpu09") == "proposed"


async def test_command_that_waited_outlasts_a_full_disk(make_world, monkeypatch):
    def propose(*_):
        raise StoreError("the disk is full")

    world = make_world()
    world.cluster.down = True
    await world.start()
    await world.command("gpu[01-08] firmware")
    world.cluster.down = False
    with monkeypatch.context() as patch:
        patch.setattr(approving, "propose", propose)
        with pytest.raises(StoreError):
            await world.wait("2m")
    await world.wait("2m")
    assert states(world) == {"proposed"}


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
