"""The rules of docs/guarantees.md, held against each call to the scheduler and each commit.

The bot cannot help what changes between its read and its write. So it is judged by what the
scheduler has answered it, by what Slack showed, and by what people really did. Its own records are
used for what only they hold: which drain a call is for, and that drain's plan.
"""

import pickle
import re
from collections import Counter, defaultdict
from contextlib import contextmanager

from bot.lifecycle import State
from bot.model import PARKED, Place, Severity, Way
from bot.units import HOUR, MINUTE
from tests.world import ADMIN, APPROVER, OTHER_APPROVER

READS = {"observe", "trace", "nodes_of", "hosts_of", "boot_of", "waiting_job", "close"}
# These two belong to the read of a boot ID, and change no node.
READS |= {"failed_reboot", "forget_reboot"}
APPROVERS = {APPROVER, OTHER_APPROVER, ADMIN}
BYSTANDER = "UBYSTANDER"
CLAIMS = {"taken_over", "return_requested", "return_forced"}
APPROVALS = {"approved", "cordon_approved", "queued", *CLAIMS}
FOR_ADMINS = {"override", "force", "return_forced"}
FOR_APPROVERS = {"denied", "cancel_requested", "false_alarm", "repair_requested", "paused"}


class Referee:
    """Judges the calls to one cluster, and the log's rows about it."""

    # What is known from the log and not from the cluster, and so goes back with a restore.
    REWOUND = (
        *("_entries", "_log_length", "_identities", "_deadlines", "_states", "hand_written"),
        *("_passed", "_rebooted", "_signals"),
    )

    def __init__(self, world, name):
        self.world, self.broken = world, []
        self.name, self.cluster = name, world.clusters[name]
        self.tally = Counter()
        """How often each call and each event came up."""
        self.nodes, self.work, self.runs = {}, {}, {}
        """As the scheduler last gave them."""
        self.acted, self.seen_by_approvers = set(), set()
        self.hand_written = {}
        """For each reason that someone else wrote, and its time, how long the log was then."""
        self._entries, self._log_length = defaultdict(list), 0
        self._identities, self._deadlines, self._states = {}, {}, {}
        self._passed, self._rebooted, self._signals = defaultdict(set), set(), {}
        self._in_flight, self._last_read = Counter(), set()

    def watch(self):
        self.store, self.settings = self.world.store, self.world.config.clusters[self.name]
        self.policy = self.settings.policy
        self._confirmed, self._lifted = {}, set()
        self.world.bot.transactions.listeners.append(self._committed)
        self._read_log(judge=False)

    def save(self):
        self._read_log(judge=False)
        return pickle.dumps({name: getattr(self, name) for name in self.REWOUND})

    def rewind(self, saved):
        saved = pickle.loads(saved)
        later = dict.fromkeys(self.hand_written, saved["_log_length"])
        vars(self).update(saved)
        self.hand_written = later | self.hand_written

    def require(self, holds, rule, what):
        """Raising here would be taken by the bot for a failed call."""
        if not holds:
            self.broken.append(f"rule {rule}: {what}")
            self.world.tell(f"BROKEN: {self.broken[-1]}")

    def blow_whistle(self):
        assert not self.broken, self.broken[0]

    # People.

    def note_act(self, user, card=None, runs=()):
        """`runs` are those that the bot had read when the person looked at the card."""
        self.acted.add(user)
        if card and user in APPROVERS:
            listed = set(re.findall(r"[Jj]ob (\d+)", card.content))
            services = "of services" in card.content
            self.seen_by_approvers |= {
                work.key for work in runs if work.id in listed or (services and work.replaceable)
            }

    def must_be_on_the_card(self, card, user, since):
        """A click is about the nodes that its card named, whatever has become of the database."""
        text = card.content
        # A storm's card and a roll's stand for more nodes than they name, and a job's for a job.
        is_direct = card.channel != self.world.slack.channel
        if is_direct or re.search("🌩|Roll |Scale down", text):
            return
        for entry in self.store.log._list("id > ? AND actor = ?", since, user):
            job = re.search(r"job \d+", entry.detail)
            is_named = not entry.drain_id or entry.node in text or (job and job[0] in text.lower())
            self.require(is_named, 2, f"a click gives {entry.event} to unnamed {entry.node}")

    def note_reason(self, reason):
        self.hand_written[reason, self.world.now] = self._log_length

    # Calls to the scheduler.

    @contextmanager
    def call(self, name, *args, **kwargs):
        self.tally[name] += 1
        if name not in READS:
            # The listeners hear of a pass in parts only at its end.
            self._read_log(judge=True)
        on_nodes = name in ("isolate", "release", "let_go")
        on_node = name in ("run_check", "clear_checks", "reboot", "mark_down")
        names = [node.name for node in (args[0] if on_nodes else args[:on_node])]
        names += [args[1].name] if name == "stop" else []
        if name not in READS:
            self.require(not self.store.pauses.current(), 1, f"{name} during a pause")
            self.require(names or not on_nodes, 6, f"{name} of no nodes")
        for node in names:
            self.require(not self._in_flight[node], 6, f"{name} of {node} overtakes a write")
            if name != "clear_checks":
                self.require(node in self._last_read, 5, f"{name} of {node} without a read")
            if judge := getattr(self, f"_{name}", None):
                judge(node, self._drain(node), *args, **kwargs)
            self._confirmed.pop(node, None)
        self._judge_job_call(name, args)
        unsettled = set(+self._in_flight)

        def answered(result):
            # A pass that waits for a trace goes by its own read, not by a rehearsal's meanwhile.
            if name == "observe" and not self._in_flight["a trace"]:
                self._observed(result, unsettled, **kwargs)
            self._answered(name, args, result)

        names += ["a trace"] * (name == "trace")
        self._in_flight.update(names)
        try:
            yield answered
        finally:
            self._in_flight.subtract(names)

    def _judge_job_call(self, name, args):
        if name == "ask_to_checkpoint":
            self._signal(args[0])

    def _answered(self, name, args, result):
        if name == "run_check" and result and result.exit_code == 0:
            self._passed[args[0].name].add(args[1].command)

    def _observed(self, snapshot, unsettled, *, whole):
        self._note_reasons(snapshot.nodes.values())
        self.nodes = ({} if whole else self.nodes) | dict(snapshot.nodes)
        self.work, self._last_read = snapshot.work, snapshot.nodes.keys() - unsettled
        self.runs |= {work.key: work for found in self.work.values() for work in found}
        for name in self._last_read:
            node = snapshot.nodes[name]
            if self.cluster.is_checking(name):
                self._confirmed.pop(name, None)
            elif node.marked_by:
                self._confirmed[name] = node.marked_by
            elif (request := self._confirmed.pop(name, None)) and not node.out:
                self._lifted.add((name, request))

    def _note_reasons(self, nodes):
        """The scheduler writes a reason of its own when it gives up on a silent node.

        If it writes the same words again between two reads, they are the same reason.
        """
        for node in nodes:
            before, written = self.nodes.get(node.name), self._log_length
            if before and before.out and before.reason == node.reason:
                written = self.hand_written.get((before.reason, before.out_since), written)
            self.hand_written.setdefault((node.reason, node.out_since), written)

    def _drain(self, name):
        return self.store.drains.open_at(Place(self.name, name))

    def _did(self, drain, *events):
        return [entry for entry in self._entries[drain and drain.id] if entry.event in events]

    def _approved(self, name, drain, what):
        self.require(self._did(drain, *APPROVALS), 1, f"{what} of {name} without an approval")
        same = drain and self._identities.get(drain.id) in (None, self.nodes[name].identity)
        self.require(same, 2, f"{what} of another machine than the {name} that was approved")

    def _respects_others(self, name, drain, what):
        node = self.nodes[name]
        if node.out and node.marked_by is None:
            written = self.hand_written[node.reason, node.out_since]
            asked = any(entry.id > written for entry in self._did(drain, *CLAIMS))
            self.require(asked, 5, f"{what} of {name} changes someone else's reason, unasked")

    def _isolate(self, name, drain, _nodes, mark):
        self._respects_others(name, drain, "isolate")
        if mark == PARKED:
            self.require(self.settings.spares, 1, f"{name} is parked, with no spares configured")
            if drain and self.nodes[name].marked_by == drain.mark.request:
                self._may_go_back(name, drain)
            return
        self._approved(name, drain, "isolate")
        # A bug may lose the news that the cordon had landed, as a crash does.
        was_struck = self._did(drain, "set_aside") or ("drains", name) in self.world.bugs.struck
        knows = self._did(drain, "isolated") or not was_struck
        fights = knows and (name, mark.request) in self._lifted and not self._did(drain, *CLAIMS)
        self.require(not fights, 5, f"{name} is closed again after someone lifted our drain")

    def _release(self, name, drain, _nodes):
        self._respects_others(name, drain, "release")
        mark = self.nodes[name].marked_by
        if drain and drain.state.is_ours:
            self._approved(name, drain, "release")
            self._may_go_back(name, drain)
        elif mark == PARKED.request:
            self.require(not (drain and drain.faults), 7, f"{name} is promoted with a fault")
        else:
            closed = self.store.drains.at(Place(self.name, name), 0)
            ends = {each.state for each in closed if each.mark.request == mark}
            undoes = ends & {State.CANCELLED, State.RETURNED}
            self.require(undoes, 1, f"release of {name}, which no one put back")

    def _may_go_back(self, name, drain):
        asked = self._did(drain, "cancel_requested", "return_requested", "return_forced")
        self.require(asked, 7, f"{name} goes back, and no one asked for that")
        checked = self._passed[name] >= {check.command for check in self.settings.checks}
        event = asked[-1].event if asked else ""
        if event == "cancel_requested":
            harmless = drain.severity is not Severity.CRITICAL and drain.id not in self._rebooted
            self.require(harmless, 7, f"{name} goes back unchecked, after a fault or a repair")
        elif event == "return_requested":
            routine = drain.ending and drain.ending.state is State.CANCELLED and not drain.faults
            self.require(checked or routine, 7, f"{name} goes back without passing its checks")

    def _run_check(self, name, drain, _node, check):
        if check.mark == PARKED:
            moves = self.store.moves.open(self.name)
            wanted = any(name in (*move.spares, move.standby) for move in moves)
            self.require(wanted, 1, f"a check of spare {name}, which no move wants")
            self.require(not (drain and drain.state.is_ours), 6, f"two checks of {name} at once")
        else:
            self._approved(name, drain, "a check")

    def _reboot(self, name, drain, *_):
        self._approved(name, drain, "reboot")
        self._respects_others(name, drain, "reboot")
        self.require(self._did(drain, "repair_requested"), 1, f"no one asked to reboot {name}")
        self.require(not self.work.get(name), 3, f"{name} is rebooted under its work")
        self._rebooted.add(drain and drain.id)

    def _stop(self, name, drain, work, _node, *, force):
        self._approved(name, drain, "stop")
        if not drain:
            return
        now, what = self.world.now, f"{work.key} is stopped"
        self.require(work.key in [each.key for each in self.work[name]], 8, f"{what} unseen")
        if force:
            by_policy = self.policy.force_at_deadline and self._is_late(drain)
            by_admin = self._did(drain, "force") and work.key in self.seen_by_approvers
            self.require(by_policy or by_admin, 3, f"{what} by force, which no one chose")
            return
        self.require(not work.protected, 3, f"{what}, though it is protected")
        move = self._move(work)
        if move.saved and move.saved.owner:
            return
        self.require(self._is_due(drain, work), 2, f"{what} before its time")
        marker, hung = self.world.storage.markers.get(work.saving.path), self.world.storage.hung
        saved_at = max(work.started_at, marker.written_at if marker else 0)
        if move.saved:
            saved_at = max(saved_at, move.saved.at)
        is_lost_already = any(job.id == work.id and run == work.run for job, run in hung)
        lost = 0 if work.replaceable or is_lost_already else work.gpus * (now - saved_at) / HOUR
        chosen = drain.plan.way is Way.STOP and drain.approval.by in APPROVERS
        self.require(chosen or lost <= self.policy.max_loss, 3, f"{what}, losing {lost:.0f} GPU-h")

    def _move(self, work):
        return [move for move in self.store.moves.open(self.name) if move.work.key == work.key][-1]

    def _signal(self, work):
        move = self._move(work)
        drains = [self.store.drains[number] for number in move.drain_ids]
        due = any(self._is_due(each, work) for each in drains)
        self.require(due, 2, f"{work.key} is signalled before its time")
        # A checkpoint that has gone stale, or that a new plan put off, is asked for afresh.
        at, log_length = self._signals.get(move.id, (0, 0))
        plans = [entry for each in drains for entry in self._did(each, "approved")]
        again = self.world.now - at < 5 * MINUTE and all(each.id <= log_length for each in plans)
        self.require(not again, 8, f"{work.key} is signalled twice")
        self._signals[move.id] = (self.world.now, self._log_length)

    def _is_late(self, drain):
        return drain.deadline_at is not None and self.world.now >= drain.deadline_at

    def _is_due(self, drain, work):
        if drain.state not in (State.DRAINING, State.ADOPTED) or drain.ending or not drain.plan:
            return False
        by_a_rule = drain.approval.by not in APPROVERS or not self._did(drain, "approved")
        covered = by_a_rule or work.key in self.seen_by_approvers
        at_once = drain.plan.way is not Way.FINISH or work.replaceable
        return self._is_late(drain) or (covered and at_once)

    # Commits.

    def _committed(self, ledger):
        if ledger.changed_a_card or ledger.actor.is_person:
            self._read_log(judge=True)

    def _read_log(self, *, judge):
        """Without `judge`, these are the rows of a commit that the bot did not outlive."""
        entries = self.store.log._list("id > ? ORDER BY id", self._log_length)
        self._log_length = entries[-1].id if entries else self._log_length
        entries = [entry for entry in entries if (entry.cluster or "train") == self.name]
        for entry in entries:
            self.tally[entry.event] += 1
            self._entries[entry.drain_id].append(entry)
            self.world.tell(
                f"  {entry.cluster}/{entry.node} {entry.event} ({entry.actor}) {entry.detail}"
            )
            self._judge_actor(entry)
            if entry.drain_id:
                self._follow(entry, self.store.drains[entry.drain_id], judge=judge)
        for number in {entry.drain_id for entry in entries} - {None}:
            drain = self.store.drains[number]
            decided = any(
                entry.drain_id == number and entry.event in ("approved", *State)
                for entry in entries
            )
            kept = self._deadlines.get(number, drain.deadline_at) == drain.deadline_at
            # The plan of an adopted node is dropped once its jobs have left, or on a Cancel.
            kept |= drain.state is State.ADOPTED and not drain.plan
            self.require(decided or kept, 8, f"the deadline of {drain.node} moved by itself")
            self._deadlines[number] = drain.deadline_at

    def _judge_actor(self, entry):
        if entry.event not in APPROVALS | FOR_ADMINS | FOR_APPROVERS:
            return
        if entry.actor.startswith("policy:"):
            key = entry.actor.removeprefix("policy:")
            switched_on = self.settings.spares if key == "spares" else getattr(self.policy, key)
            self.require(switched_on and entry.event not in FOR_ADMINS, 1, f"{key} is not on")
            storm = key != "spares" and self.is_in_storm()
            self.require(not storm, 4, f"automation acts on {entry.node} in a storm")
        else:
            allowed = {ADMIN} if entry.event in FOR_ADMINS else APPROVERS
            is_allowed = entry.actor in allowed & self.acted or entry.actor == "cli:root"
            self.require(is_allowed, 1, f"{entry.actor}: {entry.event}")
            self._judge_self_approval(entry)

    def _judge_self_approval(self, entry):
        if self.policy.self_approval or entry.event not in ("approved", "cordon_approved", "force"):
            return
        proposed = [e for e in self._entries[entry.drain_id] if e.event == State.PROPOSED]
        origin = self.store.requests[proposed[0].request_id].origin if proposed else ""
        is_own = origin in ("person", "check") and proposed[0].actor == entry.actor
        self.require(not is_own, 1, f"{entry.actor} approves their own proposal of {entry.node}")

    def is_in_storm(self):
        return any(storm.cluster == self.name for storm in self.store.storms.raging())

    def _follow(self, entry, drain, *, judge):
        if entry.identity:
            self._identities.setdefault(drain.id, entry.identity)
        if entry.event in ("return_requested", "check_failed"):
            self._passed.pop(entry.node, None)
        if entry.event not in tuple(State):
            return
        before, self._states[drain.id] = self._states.get(drain.id), entry.event
        if judge and before == State.QUEUED and State(entry.event).is_ours:
            self._judge_slot(drain)
        if judge and (before, entry.event) == (State.DRAINING, State.OUT_OF_SERVICE):
            node = self.nodes[entry.node]
            empty = self.work.get(node.name) == [] and not node.busy
            self.require(empty, 3, f"{node.name} is called drained, and was not seen empty")

    def nodes_out(self):
        ours = {drain.node for drain in self.store.drains.open(self.name) if drain.state.is_ours}
        out = ours | {name for name, node in self.nodes.items() if node.out}
        out -= {name for name, node in self.nodes.items() if node.out and node.dormant}
        spares = {slot.node for slot in self.store.spare_slots.of_cluster(self.name)}
        return out - spares - self.store.retirements.of_cluster(self.name).keys()

    def _judge_slot(self, drain):
        if self._did(drain, "override") or self.nodes[drain.node].out:
            return
        # Others of this commit that needed no slot may have come after it.
        excused = {
            each.node
            for each in self.store.drains.open(self.name)
            if each.override and each.since == self.world.now
        }
        out = self.nodes_out() - excused
        most = self.policy.max_out.of(len(self.nodes))
        self.require(len(out) <= most, 4, f"{drain.node} makes {sorted(out)} out, of {most}")
        rack = [name for name in out if name in self.nodes and self.nodes[name].rack == drain.rack]
        self.require(len(rack) <= (self.policy.max_out_per_rack or most), 4, f"{rack} are all out")

    # Slack.

    def read_slack(self):
        messages = self.world.slack.messages
        tags = Counter(str(each.metadata) for each in messages if each.metadata)
        # A restored outbox has messages that went out after the backup.
        is_once = max(tags.values(), default=1) == 1 or self.world.was_restored
        self.require(is_once, 8, "a message is posted twice")
        pinged = {name for each in messages for name in each.mentions}
        self.require(not pinged & {BYSTANDER, "channel"}, 10, "someone's text pings people")
        self.require(not self.world.slack.rejected, 10, f"refused: {self.world.slack.rejected}")
        self.blow_whistle()
