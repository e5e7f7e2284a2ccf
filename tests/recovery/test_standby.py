"""A spare is checked while a large job's bad node is still being found."""

import pytest

from bot.model import PARKED, CheckOutput, NotStarted
from integrations.simulated.gpu_tools import output_of
from tests.recovery.conftest import CHECK
from tests.recovery.steps import KEEP, XID_79, checks_fail_on, incident_cards, train
from tests.world import ADMIN

FOUR = ("gpu01", "gpu02", "gpu03", "gpu04")


@pytest.fixture
def slow_site(site):
    """Six nodes in service and two spares. A check takes a minute."""

    async def make(spares="gpu[07-08]", cluster=None, **policy):
        world = await site(nodes=8, cluster={"spares": spares} | (cluster or {}), **policy)
        await world.wait("1m")
        world.cluster.check_seconds = 60
        world.cluster.writes.clear()
        return world

    return make


async def until_the_checks_begin(world, job):
    world.cluster.fail(job)
    while not incident_cards(world):
        await world.wait("1s")


def checked_spares(world):
    return {nodes[0] for method, nodes in world.cluster.writes if method == "run_check"}


async def assert_spares_are_ready(world):
    assert {world.cluster.node(name).marked_by for name in ("gpu07", "gpu08")} == {PARKED.request}
    assert "2 of 2 spares ready" in await world.command("spares")


async def test_job_waits_for_one_round_of_checks_and_not_two(slow_site):
    world = await slow_site()
    job = await train(world, "restart=3", FOUR)
    checks_fail_on(world, "gpu01")
    await until_the_checks_begin(world, job)
    await world.wait("55s")
    assert not world.cluster.is_open("gpu07")
    await world.wait("15s")
    assert (job.state, job.nodes) == ("running", ("gpu02", "gpu03", "gpu04", "gpu07"))


async def test_jobs_own_bug_leaves_the_spares_parked(slow_site):
    world = await slow_site()
    job = await train(world, "restart=3", FOUR)
    await until_the_checks_begin(world, job)
    await world.wait("70s")
    assert (job.state, job.nodes) == ("running", FOUR)
    assert "gpu07" not in world.thread(incident_cards(world)[0])
    await assert_spares_are_ready(world)


@pytest.mark.parametrize(("nodes", "spares"), [(FOUR[:3], "gpu[07-08]"), (FOUR, "gpu08")])
async def test_no_spare_is_checked_for_a_small_job_nor_the_last_one(slow_site, nodes, spares):
    world = await slow_site(spares)
    job = await train(world, "restart=3", nodes)
    await until_the_checks_begin(world, job)
    await world.wait("70s")
    assert (job.state, checked_spares(world)) == ("running", set())


async def test_standby_that_alone_fails_its_check_is_passed_over_and_gets_a_card(slow_site):
    world = await slow_site()
    job = await train(world, "restart=3", FOUR)
    world.cluster.check_results = lambda node, _: CheckOutput(int(node in ("gpu01", "gpu07")), "")
    await until_the_checks_begin(world, job)
    await world.wait("3m")
    assert (job.state, job.nodes) == ("running", ("gpu02", "gpu03", "gpu04", "gpu08"))
    assert "gpu07 is passed over, since it failed" in world.thread(world.card("gpu01"))
    assert "check nhc failed" in world.card("gpu07").content


@pytest.mark.parametrize("output", [CheckOutput(1, "no mount"), NotStarted(None, "no account")])
async def test_check_that_is_broken_everywhere_costs_no_spare(slow_site, output):
    world = await slow_site(auto_cordon=["critical"])
    job = await train(world, "restart=3", FOUR)
    world.cluster.check_results = lambda *_: output
    await until_the_checks_begin(world, job)
    await world.wait("3m")
    assert (checked_spares(world), world.store.drains.open()) == ({"gpu07"}, [])
    await assert_spares_are_ready(world)


async def test_job_that_is_sure_to_need_two_spares_takes_another_jobs_standby(slow_site):
    world = await slow_site()
    other = await train(world, None, ("gpu05", "gpu06"))
    await until_the_checks_begin(world, await train(world, "restart=3", FOUR))
    await world.command("gpu[05-06] leak")
    await world.choose("Stop now", card := world.card("gpu05"))
    await world.wait("70s")
    assert (other.state, other.nodes) == ("running", ("gpu07", "gpu08"))
    assert "No matching spare" not in world.thread(card)


async def test_spare_is_ready_by_the_time_that_a_silent_node_is_set_down(slow_site):
    world = await slow_site()
    await world.command("cordon gpu[05-06] cable")
    job = await train(world, None, FOUR)
    world.cluster.change("gpu01", responding=False)
    await world.wait("5m")
    world.cluster.set_down("gpu01", "Not responding")
    await world.wait("20s")
    assert (job.state, job.nodes) == ("running", ("gpu02", "gpu03", "gpu04", "gpu07"))


@pytest.mark.parametrize("ending", ["answers again", "stays silent"])
async def test_standby_of_a_silent_node_is_not_kept_for_ever(slow_site, ending):
    world = await slow_site()
    await train(world, None, FOUR)
    world.cluster.change("gpu01", responding=False)
    await world.wait("2m")
    assert checked_spares(world) == {"gpu07"}
    world.cluster.change("gpu01", responding=ending == "answers again")
    await world.wait("20s" if ending == "answers again" else "9m")
    await assert_spares_are_ready(world)


async def test_paused_bot_checks_no_spare(slow_site):
    world = await slow_site()
    await train(world, None, FOUR)
    await world.command("pause upgrade", ADMIN)
    world.cluster.change("gpu01", responding=False)
    await world.wait("2m")
    assert (len(incident_cards(world)), checked_spares(world)) == (1, set())


@pytest.mark.parametrize("after", ["30s", "2m"])
@pytest.mark.parametrize("how", ["silent", "down"])
async def test_standby_that_has_died_is_not_the_spare_that_the_job_gets(slow_site, how, after):
    world = await slow_site()
    await world.command("cordon gpu[05-06] cable")
    job = await train(world, None, FOUR)
    world.cluster.change("gpu01", responding=False)
    await world.wait(after)
    world.cluster.change("gpu07", responding=False)
    if how == "down":
        world.cluster.set_down("gpu07", "no power")
    await world.wait("1m")
    world.cluster.set_down("gpu01", "Not responding")
    await world.wait("80s")
    assert (job.state, job.nodes) == ("running", ("gpu02", "gpu03", "gpu04", "gpu08"))


async def test_standby_that_failed_in_a_blip_is_not_barred_for_the_rest_of_the_run(slow_site):
    world = await slow_site(cluster=KEEP)
    job = await train(world, "restart=3", FOUR)
    world.cluster.check_results = lambda *_: CheckOutput(1, "no mount")
    world.cluster.change("gpu01", responding=False)
    await world.wait("2m")
    checks_fail_on(world, None)
    world.cluster.change("gpu01", responding=True)
    await world.command("cordon gpu05,gpu06,gpu08 cable")
    await world.wait("10m")
    await world.kernel_log(XID_79, "gpu02")
    world.cluster.fail(job)
    await world.wait("15s")
    await world.click("Approve", world.card("gpu02"))
    await world.wait("2m")
    assert (job.state, job.nodes) == ("running", ("gpu01", "gpu03", "gpu04", "gpu07"))


async def test_standby_can_be_lent_by_hand(slow_site):
    world = await slow_site()
    await train(world, None, FOUR)
    world.cluster.change("gpu01", responding=False)
    await world.wait("2m")
    await world.command("cordon gpu08 cable")
    await world.wait("10s")
    waiting = world.cluster.enqueue(3)
    await world.command(f"lend {waiting.id}")
    await world.wait("20s")
    assert sorted(waiting.nodes) == ["gpu05", "gpu06", "gpu07"]


async def test_pair_check_waits_for_a_standby(site):
    settings = {"checks": [CHECK, "pair"], "profiles": {"all": {"pair_busbw": 400}}}
    world = await site(nodes=8, cluster={"spares": "gpu[07-08]"} | settings)
    world.cluster.check_results = lambda node, command: CheckOutput(
        0, output_of(command, node=node, partner=command.partition(":")[0], busbw=400)
    )
    await world.wait("2m")
    await train(world, None, FOUR)
    world.cluster.change("gpu01", responding=False)
    await world.wait("2m")
    await world.command("cordon gpu08 cable")
    await world.command("check gpu05")
    await world.wait("1m")
    assert world.state("gpu05") == "validating"
    world.cluster.change("gpu01", responding=True)
    await world.wait("2m")
    assert world.state("gpu05") == "returned"


async def test_job_gets_the_standby_although_another_spare_is_in_the_bad_nodes_rack(slow_site):
    world = await slow_site("gpu04,gpu08")
    job = await train(world, "restart=3", ("gpu01", "gpu02", "gpu03", "gpu05", "gpu06", "gpu07"))
    checks_fail_on(world, "gpu06")
    await until_the_checks_begin(world, job)
    await world.wait("70s")
    assert (job.state, checked_spares(world)) == ("running", {"gpu04"})
