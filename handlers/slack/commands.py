"""The subcommands of the slash command."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import partial

from bot.checks import commands as check_commands
from bot.core import drains_at
from bot.drains import approving, closing
from bot.drains.rules import Result, require
from bot.hostlist import fold
from bot.jobs import rehearsals
from bot.ledger import Ledger
from bot.model import Declined, Drain, Place, Role
from bot.prose import literal, shorten
from bot.recovery import commands as recovery_commands
from bot.reports.digest import compile_digest
from bot.reports.interruptions import awaiting_answer
from bot.spares import matching
from handlers.slack import brake_commands, other_words, roll_commands
from handlers.slack.calls import Call, Commands
from handlers.slack.many_nodes import Act
from handlers.slack.typing_aids import split_word
from integrations.slack import reports
from integrations.slack.blocks import Post, fit, names, say, section, simple
from integrations.slack.digest import draw_digest
from integrations.slack.owners import draw_rehearsal_warning

HISTORY_ROWS = 40
COMMANDS = Commands()


def run(call: Call) -> Post:
    """Run the subcommand that the first word names. Any other text proposes a drain."""
    word, rest = split_word(call.rest)
    name = word.lower()
    if name in other_words.SYNONYMS and not call.fleet.typed_as(word):
        name, rest = other_words.SYNONYMS[name], _without_filler(rest)
    if found := COMMANDS.get(name):
        require(call.ledger.actor, found.role)
        call.rest, call.usage, call.role = rest, found.usage, found.role
        return with_warning(call, found.run(call))
    if name in other_words.PROPOSES and not call.fleet.typed_as(word):
        call.rest = _without_filler(rest)
    return _propose(call)


def with_warning(call: Call, post: Post) -> Post:
    """Add the nodes that the command has passed over, since they have no open drain."""
    if not (left := call.without_a_drain):
        return post
    extra = simple(f"⚠️ {_none_open(left)} I have changed nothing there.")
    return Post(f"{post.text}\n{extra.text}", post.blocks + extra.blocks)


def _without_filler(text: str) -> str:
    """scontrol and kubectl have the word "node" before the names."""
    return re.sub(r"^nodes?(\s+|$)", "", text, flags=re.IGNORECASE)


def _propose(call: Call) -> Post:
    word, _ = split_word(call.rest)
    try:
        places = call.places()
    except Declined:
        if advice := other_words.about_unknown(call.slash, word, COMMANDS):
            raise Declined(advice) from None
        raise
    nodes = shorten(fold(place.node for place in places), 80)
    if advice := other_words.about_reason(call.slash, nodes, reason := call.text(), COMMANDS):
        raise Declined(advice)
    return _on_nodes(
        call,
        places,
        lambda ledger, part: approving.propose(ledger, call.fleet, part, reason),
        "I have proposed a drain of {}. The card is in the channel.",
    )


def _on_nodes(call: Call, places: Sequence[Place], act: Act, template: str) -> Post:
    """Act on the nodes, and say so. `template` has a place for those that were acted on."""

    def reply(result: Result) -> Post:
        done = [drain.node for drain in result.done]
        return simple(*([template.format(names(done))] if done else []), *result.passed_over)

    return call.act_on(places, act, reply)


def _on_drains(
    call: Call,
    places: Sequence[Place],
    act: Callable[[Ledger, Sequence[Drain]], Result],
    template: str,
) -> Post:
    """Like `_on_nodes`, for a command that is about the nodes' open drains."""
    return _on_nodes(
        call, places, lambda ledger, part: act(ledger, drains_at(ledger.store, part)), template
    )


@COMMANDS.add("status [NODES]", "What is out, why, and what it waits for", Role.MEMBER)
def _status(call: Call) -> Post:
    store, drains = call.ledger.store, call.ledger.store.drains.open()
    now = call.ledger.now
    mutes, jobs = store.mutes.active(now), awaiting_answer(store)
    retired = reports.retired(store, call.slash)
    if call.rest:
        places = set(call.places())
        call.end()
        retired = reports.retired(store, call.slash, places)
        drains = [drain for drain in drains if drain.place in places]
        mutes = [m for m in mutes if not m.node or Place(m.cluster, m.node) in places]
        jobs = [m for m in jobs if places & {Place(m.cluster, node) for node in m.work.nodes}]
        if not (drains or jobs or retired):
            lines = [say(_none_open(places)), *map(reports.mute_line, mutes)]
            return Post(lines[0], [section(fit(lines, 2000, "more mutes"))])
    cluster_statuses = [store.cluster_statuses.of(cluster) for cluster in call.ledger.site.clusters]
    return reports.draw_status(
        drains, cluster_statuses, mutes, reports.banners(store, now), now, jobs, retired
    )


def _none_open(places: Collection[Place]) -> str:
    verb = "has" if len(places) == 1 else "have"
    return f"{names([place.node for place in places])} {verb} no open drain."


@COMMANDS.add("history NODE", "What has happened to a node", Role.MEMBER)
def _history(call: Call) -> Post:
    place = call.one_place()
    return reports.draw_history(place, call.ledger.store.log.latest_at(place, HISTORY_ROWS))


@COMMANDS.add("spares", "The pool of hot spares, and what it is worth", Role.MEMBER)
def _spares(call: Call) -> Post:
    ledger = call.ledger
    return reports.draw_spares(
        [
            matching.pool_report(
                ledger.store, cluster, nodes, ledger.site.policy(cluster), ledger.now
            )
            for cluster, nodes in call.fleet.nodes.items()
        ]
    )


@COMMANDS.add("digest", "The past day", Role.MEMBER)
def _digest(call: Call) -> Post:
    ledger = call.ledger
    post = draw_digest(compile_digest(ledger.store, ledger.site.zone, ledger.now), with_list=False)
    # A reply that Slack refuses cannot be sent again, so this one risks no chart.
    return Post(post.text, post.plainer or post.blocks)


@COMMANDS.add("cordon NODES REASON", "Close to new work, and leave running work alone")
def _cordon(call: Call) -> Post:
    places, reason = call.places(), call.text()
    return _on_nodes(
        call,
        places,
        lambda ledger, part: approving.propose_and_cordon(ledger, call.fleet, part, reason),
        "I will cordon {} if the limits allow. The card shows when.",
    )


@COMMANDS.add("cancel NODES", "Call a drain off, and put the node back unchecked")
def _cancel(call: Call) -> Post:
    places = call.drained_places()
    call.end()
    said = "I have cancelled that for {}. The card shows what follows."
    return _on_drains(call, places, closing.cancel, said)


@COMMANDS.add("return NODES [force REASON]", "Run the checks and put back; an admin can force it")
def _return(call: Call) -> Post:
    places = call.drained_places(or_retired=True)
    word, rest = split_word(call.rest)
    if word.lower().lstrip("-") == "force":
        call.rest = rest
        reason, said = call.text(), "I am returning {} without checks."
    else:
        call.end()
        reason, said = "", "I have begun to return {}. Progress is in the thread."

    def act(ledger: Ledger, part: Sequence[Place]) -> Result:
        closing.bring_back(ledger, call.fleet, part)
        drains = drains_at(ledger.store, part)
        if reason:
            return closing.force_return(ledger, drains, reason)
        return closing.return_to_service(ledger, drains)

    return _on_nodes(call, places, act, said)


@COMMANDS.add("check NODES", "Run the return checks on new nodes or spares")
def _check(call: Call) -> Post:
    places = call.places()
    call.end()
    return _on_nodes(
        call,
        places,
        lambda ledger, part: check_commands.check(ledger, call.fleet, part),
        "I will check {} once nothing runs there. Progress is in the thread.",
    )


@COMMANDS.add("repair NODES ACTION", "Reboot empty nodes, or run one of the site's actions")
def _repair(call: Call) -> Post:
    places, action = call.drained_places(), call.word("action").lower()
    call.end()
    # This declines an action that differs between the clusters, which one part might not see.
    check_commands.powers_off(call.ledger, {place.cluster for place in places}, action)
    return _on_drains(
        call,
        places,
        lambda ledger, drains: check_commands.repair(ledger, drains, action),
        "I have started that on {}.",
    )


@COMMANDS.add("done NODES", "Say that the work on empty nodes is done, and start their checks")
def _done(call: Call) -> Post:
    places = call.drained_places()
    call.end()
    return _on_drains(call, places, check_commands.done, "I am checking {}.")


@COMMANDS.add("rma NODE", "Upload the evidence packet for the vendor")
def _rma(call: Call) -> Post:
    check_commands.send_packet(call.ledger, place := call.one_place())
    return simple(f"I am uploading the packet for {literal(place.node)} to the channel.")


@COMMANDS.add("takeover NODES", "Have me manage a node that someone else took out")
def _take_over(call: Call) -> Post:
    places = call.drained_places()
    call.end()
    return _on_drains(call, places, approving.take_over, "I am taking over {}.")


@COMMANDS.add("retire NODES REASON", "Close the drain and leave the node out for good")
def _retire(call: Call) -> Post:
    places, retire = call.drained_places(), partial(closing.retire, reason=call.text())
    way_back = literal(f"{call.slash} return")
    said = f"I have retired {{}}. To bring a retired node back, use {way_back}."
    return _on_drains(call, places, retire, said)


@COMMANDS.add("lend JOB", "Open a spare for a job that waits in the queue")
def _lend(call: Call) -> Post:
    cluster, work = call.waiting_job()
    recovery_commands.lend(call.ledger, cluster, work)
    return simple(f"I am lending a spare to {work.job_title}. Its card shows the progress.")


@COMMANDS.add("rehearse JOB", "Try your own job's checkpoint signal, with no drain", Role.MEMBER)
def _rehearse(call: Call) -> Post:
    return draw_rehearsal_warning(rehearsals.ask(call.ledger, *call.running_job()))


@COMMANDS.add("note NODES TEXT", "Add a note or a ticket number")
def _note(call: Call) -> Post:
    places, text = call.places(), call.text("text")

    def reply(result: Result) -> Post:
        noted = "the other nodes" if result.passed_over else names([each.node for each in places])
        return simple(*result.passed_over, f"I have added the note to {noted}.")

    return call.act_on(places, lambda ledger, part: approving.note_on(ledger, part, text), reply)


COMMANDS.update(brake_commands.COMMANDS)
COMMANDS.update(roll_commands.COMMANDS)


@COMMANDS.add("help", "This list", Role.MEMBER)
def _help(call: Call) -> Post:
    usages = [("NODES REASON", "Propose a drain"), ("", "The same, as a form")]
    usages += [
        (each.usage, each.purpose + (" 🔑" if each.role > Role.MEMBER else ""))
        for each in COMMANDS.values()
    ]
    largest = max(call.fleet.nodes.values(), key=len, default={})
    return reports.draw_help(call.slash, usages, [largest[name] for name in sorted(largest)[:4]])
