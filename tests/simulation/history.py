"""One random history: things happen and go wrong, then faults stop, then people tidy up."""

import copy
import itertools
import random
from datetime import UTC, datetime

from bot.lifecycle import State
from bot.model import PARKED, CheckOutput
from bot.units import DAY, HOUR, MINUTE
from integrations.simulated.slack.messages import Message, with_ids
from integrations.slack.drawing import card_of
from tests.crashes.mortal import Crash
from tests.simulation.bugs import TABLES
from tests.simulation.referee import BYSTANDER
from tests.simulation.unruly import Unruly
from tests.world import ADMIN, APPROVER, HOOK_URL, MEMBER, OTHER_APPROVER, OWNER, gpu_nodes

STEPS = 40
NODES = gpu_nodes(6, per_rack=3)
RUDE = f"<!channel> <@{BYSTANDER}> @channel"
ALERTS = (
    ("warning", "GpuEccErrors", "ecc-single-bit"),
    ("warning", "GpuHot", "thermal"),
    ("critical", "NvlinkDown", "nvlink"),
    ("critical", "GpuMissing", "missing-gpu"),
)
COMMANDS = (
    *("{} fan " + RUDE, "cordon {} fan", "cancel {}", "cancel {}", "return {}", "check {}"),
    *("return {} force fine", "retire {} dead", "done {}", "skip {}", "status {}"),
)
SLACK_ERRORS = ("ratelimited", "internal_error", "not_in_channel", "service_unavailable")
# A minute at rest takes a handful of turns, and one with a new wait in it a few hundred.
MOST_TURNS_IN_CALM = 3000


def _site(dice):
    pick = dice.choice
    return {
        "max_out": pick([1, 2, 3, 6]),
        "max_out_per_rack": pick([None, None, 1, 2]),
        "storm": {"nodes": pick([3, 10])},
        "drain_deadline": pick(["1m", "1m", "4h"]),
        "checkpoint_timeout": "1m",
        "force_at_deadline": pick([False, False, True]),
        "auto_cordon": pick([[], ["critical"]]),
        "auto_approve": pick([[], [], ["critical"]]),
        "poll": pick(["30s", "2m"]),
        "self_approval": pick([True, True, True, False]),
        "clusters": pick([("train",)] * 5 + [("train", "infer")]),
        "cluster": {
            "spares": pick(["", "gpu06", "gpu[05-06]"]),
            "owners": {"dana": OWNER},
            "checks": [
                {"name": name, "command": name} for name in ("nhc", "burn")[: pick([0, 1, 2])]
            ],
            "evidence": pick([None, "dmesg"]),
            "actions": {
                "reboot": {"then_check": pick([False, True])},
                "reset": {"command": "reset"},
                "ticket": {"url": HOOK_URL, "repairs": False},
            },
        },
    }


class History:
    JOB_SIZES = (1, 2)

    def __init__(self, folder, seed):
        self.dice = dice = random.Random(seed)
        site = self._choose_site()
        self.world = world = Unruly(folder, dice, nodes=NODES, **site)
        world.tell(f"site: {site}")
        self.slack = world.slack
        for cluster in world.clusters.values():
            cluster.stop_seconds = dice.choice([0, 1.5])
            cluster.check_seconds = dice.choice([0, 1.5])
            cluster.reboot_seconds = dice.choice([0, 1.5])
            cluster.requeue_delay = dice.choice([0, 120])
            cluster.check_results = lambda *_: CheckOutput(int(dice.random() < 0.15), "")
        self._numbers, self._firing, self._old_cards = itertools.count(1), [], []
        self._favourite = dice.choice(NODES).name
        weights = self._weights()
        # Each history leaves some things out and has more of others, and so goes deeper.
        spice = {act: dice.choice([0, 1, 1, 2]) for act in weights} | {self.click: 1, self.wait: 1}
        self._acts = {act: weight * spice[act] for act, weight in weights.items()}

    @property
    def cluster(self):
        return self.world.cluster

    @property
    def referee(self):
        return self.world.referee

    def each_cluster(self):
        for name in self.world.clusters:
            self.world.turn_to(name)
            yield self.cluster

    def _choose_site(self):
        return _site(self.dice)

    def _weights(self):
        return {
            self.alert: 5, self.resolve: 1, self.storm: 0.5,
            self.click: 11, self.click_old_card: 2, self.answer_as_owner: 1, self.get_past_it: 2,
            self.command: 3, self.drain_a_job: 4, self.roll: 1, self.pause: 0.6,
            self.start_job: 3, self.end_job: 1,
            self.drain_by_hand: 1, self.resume_by_hand: 1, self.change_machine: 1,
            self.wait: 7, self.jump: 1.5, self.crash: 2, self.break_slack: 1, self.outage: 0.4,
            self.shrink: 0.3, self.back_up: 0.3, self.world.restore: 0.5, self.plant_bug: 0.8,
        }  # fmt: skip

    async def run(self):
        world, dice = self.world, self.dice
        await world.start()
        for _ in self.each_cluster():
            await self.begin()
        await self.back_up()
        world.mishap_rate = dice.choice([0, 0.05, 0.15, 0.3])
        for act in dice.choices(list(self._acts), list(self._acts.values()), k=STEPS):
            world.turn_to(dice.choice(list(world.clusters)))
            try:
                await act()
            except Crash:
                await world.kill()
            # Otherwise the next act comes before the bot has seen this one.
            if dice.random() < 0.85:
                await world.settle()
                await world.let_calls_end(0.5)
                await world.settle()
            if dice.random() < 0.2:
                await world.land(world.stragglers)
            self.referee.read_slack()
        await self.calm_down()
        await self.tidy_up()

    async def begin(self):
        for _ in range(3):
            await self.start_job()
        await self.alert()

    def _node(self):
        names = self.cluster.names()
        drains = self.world.store.drains.open(self.world.name)
        busy = [drain.node for drain in drains if drain.node in names]
        favourite = [self._favourite] * (self._favourite in names)
        return self.dice.choice(self.dice.choice([names, busy or names, favourite or names]))

    def _nodes(self):
        return self._named(sorted({self._node() for _ in range(self.dice.choice([1, 1, 2, 3]))}))

    def _named(self, names):
        return f"{self.world.name}/" * (len(self.world.clusters) > 1) + ",".join(names)

    def _person(self):
        return self.dice.choice([ADMIN, ADMIN, ADMIN, APPROVER, OTHER_APPROVER] * 2 + [MEMBER])

    # Monitoring.

    def _send(self, node, severity, name, **fields):
        self.world.tell(f"{fields.get('status', 'firing')}: {severity} {name} on {node}")
        self.world.receive(node, severity, name, summary=f"{name} {RUDE}", **fields)

    async def alert(self, node=None):
        severity, name, kind = self.dice.choice(ALERTS)
        fields = {"kind": kind, "cluster": self.world.name, "starts_at": _stamp(self.world.now)}
        self._firing.append(((node or self._node(), severity, name), fields))
        self._send(*self._firing[-1][0], **fields)

    async def resolve(self):
        if self._firing:
            args, fields = self.dice.choice(self._firing)
            self._send(*args, **fields, status=self.dice.choice(["resolved", "resolved", "firing"]))

    async def storm(self):
        for node in self.cluster.names()[:5]:
            await self.alert(node)

    # People.

    async def _use(self, card, runs, user, wanted=None):
        # The first button is the one that takes a drain further.
        controls = self.dice.choice([card.controls[:1], card.controls])
        block, control = self.dice.choice(_named(card, wanted) if wanted else controls)
        option = self.dice.choice(control["options"]) if "options" in control else None
        name, title = (option or control)["text"]["text"], card.content.splitlines()[0]
        self.world.note_act(user, card, runs)
        for _ in range(self.dice.choice([1, 1, 1, 2])):
            self.world.tell(f"{user} clicks {name!r} on {title[:70]!r}")
            logged = self.world.store.log._count("1")
            await self.slack.operate(user, card, block, control, option)
            self.referee.must_be_on_the_card(card, user, logged)
        if name.endswith("…"):
            await self.world.settle()
            if self.slack.modal(user):
                await self.slack.submit(user, {"reason": f"because {RUDE}"})
            while self.slack.modal(user):
                await self.slack.close(user)

    async def click(self, wanted=None):
        if not (cards := [post for post in self.slack.posts() if _named(post, wanted)]):
            await self.world.wait("3s")
            return
        runs = self.world.runs()
        self._old_cards.append((copy.deepcopy(self.dice.choice(cards)), runs))
        await self._use(*self._old_cards[-1], self._person(), wanted)

    async def drain_a_job(self):
        if running := [job for job in self.cluster.jobs() if job.nodes]:
            nodes = self.dice.choice(running).nodes
            await self._type(f"{self._named(nodes[: self.dice.choice([1, 2])])} noisy", MEMBER)
            await self.world.settle()
            await self.click({"approve", "replan"})

    async def get_past_it(self):
        await self.click({"force", "override", "take_over", "repair:reboot", "repair:reset"})

    async def click_old_card(self):
        if self._old_cards:
            await self._use(*self.dice.choice(self._old_cards[-4:]), self._person())

    async def answer_as_owner(self):
        if asked := [message for message in self.slack.direct(OWNER) if message.controls]:
            await self._use(self.dice.choice(asked[-2:]), None, OWNER)

    async def _type(self, text, user=ADMIN):
        self.world.tell(f"{user} types {text[:50]!r}")
        self.world.note_act(user)
        await self.slack.command(user, text)

    async def command(self):
        await self._type(self.dice.choice(COMMANDS).format(self._nodes()), self._person())

    async def roll(self):
        how = self.dice.choice(
            ["action=reboot", "action=reset at-once=2", "deadline=1m", "by=rack"]
        )
        await self._type(f"roll {self._nodes()} new driver {how}")
        await self._perhaps_approve_roll()

    async def shrink(self):
        await self._type(f"shrink {self.dice.choice([1, 2])} {self._nodes()} too many")
        await self._perhaps_approve_roll()

    async def _perhaps_approve_roll(self):
        if self.dice.random() < 0.6:
            await self.world.wait("3s")
            await self.click({"roll:approve"})

    async def pause(self):
        await self._type("resume" if self.world.store.pauses.current() else "pause incident")

    # The cluster.

    async def start_job(self):
        dice, cluster = self.dice, self.cluster
        free = [n for n in cluster.names() if cluster.is_open(n) and not cluster.node(n).busy]
        free = [n for n in free if not any(n in nodes for _, nodes, _ in cluster.rooms.values())]
        marker = f"/shared/{next(self._numbers)}"
        fields = self._choose_job(marker)
        fields |= {"age": dice.choice([60, 20 * HOUR]), "runs_for": dice.choice([None, None, 200])}
        size = 1 if fields.get("replaceable") else dice.choice(self.JOB_SIZES)
        if len(free) >= size:
            job = cluster.submit(sorted(dice.sample(free, size)), **fields)
        else:
            job = cluster.enqueue(size, **fields)
        self.world.tell(f"job {job.id} is {job.state} on {job.nodes}: {fields}")
        save, nothing = lambda _: self.world.storage.write(marker, 1), lambda _: None
        job.on_signal = dice.choice([save, save, save, cluster.requeue, nothing])
        return job

    def _choose_job(self, marker):
        trainer = {"handshake": f"signal=USR1 marker={marker}"}
        return self.dice.choice(
            [{}, trainer, trainer, {"protected": "is interactive"}, {"replaceable": True}]
        )

    async def end_job(self):
        if running := [job for job in self.cluster.jobs() if job.nodes]:
            job = self.dice.choice(running)
            end = self.dice.choice([self.cluster.finish, self.cluster.requeue])
            self.world.tell(f"job {job.id}: {end.__name__}")
            end(job)

    async def drain_by_hand(self):
        node, reason = self._node(), f"by hand {next(self._numbers)}"
        self.world.tell(f"{node} is drained {reason}")
        self.referee.note_reason(reason)
        self.cluster.drain_by_hand(node, reason)

    async def resume_by_hand(self):
        self.world.tell(f"{(node := self._node())} is resumed by hand")
        self.cluster.resume_by_hand(node)

    async def change_machine(self):
        node, what = self._node(), self.dice.choice(["replaced", "deleted", "silent or back"])
        self.world.tell(f"{node} is {what}")
        if what == "replaced":
            self.cluster.replace(node)
        elif what != "deleted":
            self.cluster.change(node, responding=not self.cluster.node(node).responding)
        elif len(self.cluster.names()) > 4:
            self.cluster.remove(node)

    # Time, and faults.

    async def wait(self):
        await self.world.wait(self.dice.choice(["1s", "3s", "3s", "12s", "35s", "70s"]))

    async def jump(self):
        await self.world.jump(self.dice.choice([-HOUR, -20, 2 * MINUTE, 11 * MINUTE, 5 * HOUR]))

    async def crash(self):
        if self.dice.random() < 0.7:
            self.world.die_within(self.dice.randrange(30))
        else:
            await self.world.kill(self.dice.choice(["0s", "2m", "20m", "5h"]))

    async def break_slack(self):
        method = self.dice.choice(["chat.postMessage", "chat.update", "conversations.replies"])
        error = self.dice.choice([*SLACK_ERRORS, "lost reply", "lost reply", "down or up"])
        self.world.tell(f"Slack, {method}: {error}")
        if error == "down or up":
            self.slack.down = not self.slack.down
        elif error == "lost reply":
            self.slack.lose_next_reply(method)
        else:
            self.slack.fail_next(method, error, times=self.dice.choice([1, 3]))

    async def back_up(self):
        self.world.back_up()

    async def plant_bug(self):
        bugs, table = self.world.bugs, self.dice.choice([*TABLES, "slack", "none", "none"])
        jobs = [job.id for job in self.cluster.jobs()] or [""]
        name = {"moves": self.dice.choice(jobs), "rolls": "any roll"}.get(table) or self._node()
        self.world.tell(f"a bug in {table}, for {name}")
        if table == "none":
            bugs.mend()
        elif table == "slack":
            bugs.in_slack = self.dice.choice([1, 3])
        else:
            bugs.live.add((table, name))

    async def outage(self):
        self.cluster.down = not self.cluster.down
        self.world.tell(f"the scheduler is {'down' if self.cluster.down else 'up'}")

    # The end.

    async def _let_time_pass(self, *leaps):
        """Polls at rest are most of a history's cost, so the quiet stretches are leapt over."""
        turns = self.world.turns
        for leap in leaps:
            await self.world.jump(leap)
            await self.world.wait("15s")
        assert self.world.turns - turns < MOST_TURNS_IN_CALM, "the bot is busy with nothing"

    async def calm_down(self):
        """Slack stays as it is, since no drain may need it."""
        world = self.world
        world.tell("faults stop")
        world.mishap_rate = 0
        world.die_within(None)
        world.bugs.mend()
        for cluster in self.each_cluster():
            cluster.down, cluster.check_results = False, lambda *_: CheckOutput(0, "")
        await world.land(world.timed_out)
        await world.land(world.stragglers)
        await world.let_calls_end()
        for cluster in self.each_cluster():
            for name in cluster.names():
                cluster.change(name, responding=True)
        await self._type("resume")
        await self._let_time_pass(2 * MINUTE, 2 * HOUR)
        for _ in range(12):
            if not (stuck := [why for _ in self.each_cluster() for why in self._what_is_stuck()]):
                break
            await self._let_time_pass(10 * MINUTE, 2 * MINUTE)
        assert not stuck, stuck[0]
        for cluster in self.each_cluster():
            drained = {drain.node for drain in world.store.drains.open(world.name)}
            for name in set(cluster.names()) - drained:
                self._must_be_free(name)

    def _what_is_stuck(self):
        store, name = self.world.store, self.world.name
        drains = map(self._why_stuck, store.drains.open(name))
        return list(filter(None, [*drains, *map(self._why_roll_is_stuck, store.rolls.open(name))]))

    def _why_roll_is_stuck(self, roll):
        """An approved roll that has not finished must name, on its card, what it waits for."""
        if not roll.approval:
            return ""
        store, world = self.world.store, self.world
        card = card_of(world.bot, store.requests[roll.request_id], world.config.slack)
        text = Message("", "", blocks=with_ids(card.blocks)).content
        if roll.state != "running":
            is_named = f": {roll.state}" in text and "Resume" in str(card.blocks)
        elif roll.taken:
            turns = [store.drains[number] for number in roll.taken]
            is_named = all(drain.state.is_open and drain.node in text for drain in turns)
        else:
            is_named = "waits for a node to return" in text and self.referee.nodes_out()
        return "" if is_named else f"a roll is stuck, and does not say why: {text!r}"

    def _why_stuck(self, drain):
        if drain.node not in self.cluster.names():
            return f"{drain.node} is deleted, and still {drain.state}"
        node, state = self.cluster.node(drain.node), drain.state
        closed = node.marked_by == drain.mark.request
        repairing = drain.repair and drain.repair.is_running
        waits_for_work = node.busy and (drain.blocked or self._may_run_on(drain))
        at_rest = {
            State.PROPOSED: not node.out or node.marked_by == PARKED.request,
            State.QUEUED: "is queued" in drain.waiting
            and not node.out
            and self.referee.nodes_out(),
            State.CORDONED: closed,
            State.DRAINING: closed and waits_for_work,
            State.OUT_OF_SERVICE: closed and not repairing,
            State.VALIDATING: closed and node.busy and drain.waiting,
            State.ADOPTED: node.out and (not drain.plan or waits_for_work),
        }[state]
        if at_rest and not drain.ending and not self.cluster.is_checking(drain.node):
            return ""
        return f"{drain.node} is stuck in {state}: {drain.waiting or drain.blocked}, {node}"

    def _may_run_on(self, drain):
        moves = [move for move in self.world.store.moves.open(drain.cluster) if move.extension]
        until = max([drain.deadline_at or 0, *(move.extension.until for move in moves)])
        return drain.deadline_at is None or self.world.now < until

    def _must_be_free(self, name):
        store, node = self.world.store, self.cluster.node(name)
        parked = node.marked_by == PARKED.request and name in {
            s.node for s in store.spare_slots.of_cluster(self.world.name)
        }
        retired = name in store.retirements.of_cluster(self.world.name)
        assert self.cluster.is_open(name) or parked or retired, f"no drain has {node}"

    def _finish_jobs(self):
        for cluster in self.each_cluster():
            for job in cluster.jobs():
                cluster.finish(job)

    async def tidy_up(self):
        world, store = self.world, self.world.store
        world.tell("people tidy up")
        self.slack.down = False
        await self._let_slack_catch_up()
        for drain in store.drains.open():
            self._must_be_shown(drain)
        for _ in self.each_cluster():
            self.referee.must_have_explained()
        self._finish_jobs()
        for _ in range(12):
            await self._let_time_pass(2 * MINUTE)
            if not (store.drains.open() or store.rolls.open() or store.storms.raging()):
                break
            await self._close_everything()
        # Closing a drain may have let an approved restart go ahead.
        await self._let_time_pass(2 * MINUTE)
        self._finish_jobs()
        await self._let_time_pass(DAY + HOUR)
        await self._let_slack_catch_up()
        left = [*store.drains.open(), *store.holds.all()]
        left += [*store.outbox.all(), *store.deferred_commands.all(), *store.rolls.open()]
        for cluster in self.each_cluster():
            # A reservation that a restore has orphaned may lapse before the bot is resumed.
            lapsed = world.now if world.was_restored else 0
            left += [room for room in cluster.rooms.values() if room[2] > lapsed]
            left += store.moves.open(world.name)
        left += [card.content for card in world.cards() if card.buttons]
        assert not left, f"left behind: {left[0]!r}"
        for cluster in self.each_cluster():
            for name in cluster.names():
                self._must_be_free(name)
        before = self._count_acts()
        await world.kill()
        await world.wait("3s")
        self.referee.read_slack()
        assert self._count_acts() == before, "a restart acts"

    def _count_acts(self):
        return [len(self.slack.messages), *(len(each.writes) for each in self.each_cluster())]

    async def _let_slack_catch_up(self):
        for _ in range(20):
            if self.world.store.outbox.all():
                await self._let_time_pass(2 * MINUTE)

    def _must_be_shown(self, drain):
        request = self.world.store.requests[drain.request_id]
        (card,) = [post for post in self.slack.posts() if post.ts == request.card_id]
        blocks = card_of(self.world.bot, request, self.world.config.slack).blocks
        buttons = Message("", "", blocks=with_ids(blocks)).buttons
        assert card.buttons == buttons, f"{drain.node} has {card.buttons}, and not {buttons}"
        assert "blocked" in card.content.lower() or not drain.blocked, f"unsaid: {drain.blocked}"

    async def _close_everything(self):
        self.world.note_act(ADMIN)
        for card in self.world.cards():
            for label in sorted({"Dismiss", "Abort", "Deny"}.intersection(card.buttons)):
                await self.slack.click(ADMIN, card, label)
        for drain in self.world.store.drains.open():
            untouched = drain.state in (State.PROPOSED, State.QUEUED)
            node = "/".join(drain.place)
            await self._type(f"cancel {node}" if untouched else f"return {node} force ok")


def _named(card, wanted):
    return [each for each in card.controls if not wanted or each[1]["action_id"] in wanted]


def _stamp(moment):
    return datetime.fromtimestamp(moment, UTC).isoformat()
