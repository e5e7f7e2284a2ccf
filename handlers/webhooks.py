"""The HTTP routes. A 2xx means that what was sent is in the database."""

import hmac
import json
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web

from bot.core import Bot
from bot.store import StoreError
from integrations.alerts import BadPayload, Batch, read_alerts, read_events

log = logging.getLogger(__name__)

MAX_BODY = 16 * 1024 * 1024
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def build_app(bot: Bot, token: str) -> web.Application:
    def receiver(read: Callable[[Any, float], Batch]) -> Handler:
        async def receive(request: web.Request) -> web.Response:
            if not _bears(request, token):
                return _error(401, "send the header Authorization: Bearer $DRAINBOT_WEBHOOK_TOKEN")
            batch = read(_parse(await request.read()), bot.clock())
            bot.receive(batch.signals)
            for problem in batch.rejected[:5]:
                log.warning("left out of a batch: %s", problem)
            if batch.truncated:
                log.warning(
                    "the sender left out %d alerts; set max_alerts to 0 in its webhook",
                    batch.truncated,
                )
            return web.json_response(
                {"accepted": len(batch.signals), "rejected": batch.rejected[:100]}
            )

        return receive

    async def alive(_: web.Request) -> web.Response:
        return web.json_response({"ok": True})

    async def ready(_: web.Request) -> web.Response:
        with bot.store.transaction():
            bot.store.set_bookmark("ready", bot.clock())
        return web.json_response({"ok": True})

    app = web.Application(client_max_size=MAX_BODY, middlewares=[_errors_as_json])
    app.router.add_post("/alerts", receiver(read_alerts))
    app.router.add_post("/events", receiver(read_events))
    app.router.add_get("/healthz", alive)
    app.router.add_get("/readyz", ready)
    return app


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except BadPayload as error:
        return _error(400, str(error))
    except web.HTTPRequestEntityTooLarge:
        return _error(413, "the body is over 16 MiB; send it in smaller batches")
    except StoreError as error:
        log.error("%s", error)
        return _error(503, "the database takes no writes; nothing was stored, so send it again")


def _bears(request: web.Request, token: str) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    matches = hmac.compare_digest(given.strip().encode(errors="replace"), token.encode())
    return scheme.lower() == "bearer" and matches


def _parse(body: bytes) -> Any:
    try:
        return json.loads(body.decode("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError) as error:
        raise BadPayload(f"the body is not JSON: {error}") from None


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status)
