"""The slash command, and the worker for commands that had to wait for a cluster to be read."""

from collections.abc import Sequence

from slack_bolt.async_app import AsyncAck, AsyncApp

from bot.drains.rules import Result
from bot.fleet import JobNotRead, Jobs, NotRead, QueueNotRead, RunningJob, RunNotRead, WaitingJob
from bot.ledger import Ledger
from bot.model import Declined, DeferredCommand, Event, Place
from bot.prose import duration, literal, shorten, when, who
from bot.store import StoreError
from bot.units import MINUTE
from bot.worker import NEVER, Worker
from handlers.slack import commands, many_nodes
from handlers.slack.calls import Call, TooManyNodes
from handlers.slack.context import Body, SlackContext, explain
from handlers.slack.many_nodes import Act
from handlers.slack.typing_aids import tidy
from integrations.slack.api import SlackError
from integrations.slack.blocks import Post, context, say, simple
from integrations.slack.forms import proposal_form
from integrations.slack.owners import chat_id
from integrations.slack.stamps import stamp_post

RECHECK = 0.5
# After this long, whoever typed a command no longer expects it, and may have acted by hand.
LONGEST_WAIT = 10 * MINUTE


def register(app: AsyncApp, desk: SlackContext) -> None:
    ctx = desk

    @app.command(ctx.settings.command)
    async def typed(ack: AsyncAck, body: Body) -> None:
        try:
            post = await _answer(ctx, body)
        except Exception as error:
            post = simple(explain(error))
        if post:
            post = stamp_post(post, ctx.bot.store.editions.latest())
            await ack(text=post.text, blocks=post.blocks, response_type="ephemeral")
        else:
            await ack()


async def _answer(ctx: SlackContext, body: Body) -> Post | None:
    """Run or defer the typed command, and return the reply. With no text, open the form instead."""
    actor, text = ctx.actor(body), tidy(body.get("text") or "")
    if not text:
        ctx.api.open_form(body["trigger_id"], proposal_form())
        return None
    try:
        with ctx.bot.transactions.open(actor) as ledger:
            call = Call(ledger, ctx.bot.fleet, {}, ctx.settings.command, text, may_split=True)
            return _run(ctx, call)
    except TooManyNodes as command:
        return await _in_parts(ctx, command, command.act)
    except NotRead:
        with ctx.bot.transactions.open(actor) as ledger:
            ledger.store.deferred_commands.add(
                DeferredCommand(
                    at=ledger.now, actor=actor.id, text=text, reply_to=body["response_url"]
                )
            )
        ctx.wake_errands()
        return simple(
            "I am asking the cluster. I will do that as soon as it answers, unless that takes over "
            f"{duration(LONGEST_WAIT)}."
        )


def _run(ctx: SlackContext, call: Call) -> Post:
    was_paused, post = ctx.word_on_pause(), commands.run(call)
    return _with_reminder(ctx, post, was_paused and ctx.word_on_pause())


async def _in_parts(ctx: SlackContext, command: TooManyNodes, act: Act) -> Post:
    actor = command.call.ledger.actor
    result = await many_nodes.carry_out(ctx.bot.transactions, actor, command.places, act)
    post = commands.with_warning(command.call, command.reply(result))
    return _with_reminder(ctx, post, ctx.word_on_pause())


def _with_reminder(ctx: SlackContext, post: Post, word_on_pause: str) -> Post:
    """Add that no cluster will change, if a pause or a dry run means that none will."""
    note = say(word_on_pause)
    if not (note := note or "This is a dry run, so no cluster changes." * ctx.bot.site.dry_run):
        return post
    return Post(f"{post.text}\n{note}", [*post.blocks, context(note)])


class _TooLate(Exception):
    pass


class DeferredCommands(Worker):
    """Retries each deferred command until its cluster has been read, then replies privately."""

    def __init__(self, desk: SlackContext) -> None:
        self._ctx = desk
        self._bot = self._ctx.bot
        super().__init__(self._bot.clock)

    async def step(self) -> float:
        deferred_commands = self._bot.store.deferred_commands
        for deferred in deferred_commands.all():
            try:
                post = await self._carry_out(deferred)
            except NotRead:
                continue
            except StoreError:
                raise
            except Exception as error:
                post = simple(self._drop(deferred, error))
            edition = self._bot.store.editions.latest()
            self._ctx.api.reply_privately(deferred.reply_to, stamp_post(post, edition))
        return self.clock() + RECHECK if deferred_commands.all() else NEVER

    def _drop(self, deferred: DeferredCommand, error: Exception) -> str:
        """Remove a command that will not be run, and return what its author is told."""
        with self._bot.transactions.open() as ledger:
            ledger.store.deferred_commands.remove(deferred)
            if isinstance(error, _TooLate):
                # A private reply is possible for only half an hour, so the channel is told too.
                typed = literal(f"{self._ctx.settings.command} {shorten(deferred.text, 200)}")
                text = (
                    f"{who(deferred.actor)}: I have not run {typed}, which you typed "
                    f"{when(deferred.at)}, since its cluster did not answer in time. Type it "
                    "again if you still want it."
                )
                ledger.announce(Event.GIVEN_UP, text)
                return text
        return explain(error)

    async def _carry_out(self, deferred: DeferredCommand) -> Post:
        try:
            return await self._run(deferred)
        except TooManyNodes as raised:
            command = raised

        def act(ledger: Ledger, part: Sequence[Place]) -> Result:
            # The first part to be committed removes the command. A new one may then get its ID.
            if ledger.store.deferred_commands.get(deferred.id) == deferred:
                ledger.store.deferred_commands.remove(deferred)
            return command.act(ledger, part)

        return await _in_parts(self._ctx, command, act)

    async def _run(self, deferred: DeferredCommand) -> Post:
        try:
            return self._commit(deferred, {})
        except JobNotRead as wanted:
            return self._commit(deferred, await self._bot.find_job(wanted))
        except QueueNotRead as wanted:
            return self._commit(deferred, {}, waiting=await self._bot.find_waiting_job(wanted))
        except RunNotRead as wanted:
            job = await self._bot.find_running_job(wanted)
            return self._commit(deferred, {}, running=await self._with_owner(job))

    async def _with_owner(self, job: RunningJob) -> RunningJob:
        settings = self._bot.site.clusters[job.cluster]
        if not settings.can_reach(job.work.owner):
            return job
        try:
            return job._replace(owner_id=await chat_id(self._ctx.api, settings, job.work.owner))
        except SlackError as error:
            text = f"Slack cannot tell me who {literal(job.work.owner)} is ({error.code})."
            raise Declined(
                f"{text} Try again, or have them added to {literal('owners')}."
            ) from None

    def _commit(
        self,
        deferred: DeferredCommand,
        jobs: Jobs,
        *,
        waiting: WaitingJob | None = None,
        running: RunningJob | None = None,
    ) -> Post:
        if abs(self.clock() - deferred.at) > LONGEST_WAIT:
            raise _TooLate
        with self._bot.transactions.open(self._ctx.roster.actor(deferred.actor)) as ledger:
            ledger.store.deferred_commands.remove(deferred)
            fleet, slash = self._bot.fleet, self._ctx.settings.command
            call = Call(
                ledger,
                fleet,
                jobs,
                slash,
                deferred.text,
                waiting=waiting,
                running=running,
                may_split=True,
            )
            return _run(self._ctx, call)
