"""The demo page's files and its API: one route reads the state, and one performs actions.

The server checks Host and Origin for every route, these included.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from importlib.resources import files
from itertools import chain
from typing import Any, Literal
from urllib.parse import quote

from aiohttp import web
from pydantic import BaseModel, ValidationError

from integrations.simulated.slack import File, Home, Message, NoAck, SlackServer, Workspace
from integrations.simulated.slack.messages import Json, is_text, options, spans
from integrations.simulated.slack.records import direct_channel

Fault = Callable[[], Awaitable[None]]
Fleet = Callable[[], Sequence[Mapping[str, Any]]]

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_HEADERS = {
    # Trusted Types makes the browser itself refuse any string that would be parsed as HTML.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def add_page(
    server: SlackServer, people: Mapping[str, str], faults: Mapping[str, Fault], fleet: Fleet
) -> None:
    """Add the page's routes before the server starts. A visitor starts as the first of `people`."""
    page = _Page(server.workspace, people, faults, fleet)
    server.app.add_routes(
        [
            web.get("/", _file),
            web.get("/page/state", page.state),
            web.post("/page/act", page.act),
            web.get("/page/files/{id}", page.download),
            web.get(r"/page/{name:[a-z]+\.(?:css|js)}", _file),
        ]
    )


class _Act(BaseModel):
    do: Literal["command", "operate", "submit", "suggest", "close", "fault", "open_home"]
    user: str
    text: str = ""
    ts: str = ""
    """A message's timestamp, or the ID of the Home tab's view."""
    block_id: str = ""
    action_id: str = ""
    value: str | None = None
    values: dict[str, str | list[str]] = {}


@dataclass
class _Page:
    slack: Workspace
    people: Mapping[str, str]
    faults: Mapping[str, Fault]
    fleet: Fleet
    _served: dict[str, deque[list[tuple[str, Json]]]] = field(default_factory=dict)
    """The controls of the last few versions of each message and Home tab that a page has got."""

    async def state(self, request: web.Request) -> web.Response:
        user = request.query.get("user", "")
        if user not in self.people:
            user = next(iter(self.people))
        if home := self._home(user):
            self._remember(home.view["id"], home)
        state = {
            "user": user,
            "people": list(self.people.items()),
            "faults": list(self.faults),
            "fleet": list(self.fleet()),
            "command": self.slack.slash_command,
            "channel_name": self.slack.channel_name,
            "channel": [self._message(each) for each in self._seen(user, self.slack.channel)],
            "direct": [self._message(each) for each in self._seen(user, direct_channel(user))],
            "home": home and {"id": home.view["id"], "blocks": self._parsed(home.blocks)},
            "modal": self._parsed(self.slack.modal(user)),
        }
        return web.json_response(state, headers=_HEADERS)

    async def download(self, request: web.Request) -> web.Response:
        """Serve an uploaded file as plain text, whatever its name or content suggests."""
        for file in self.slack.files:
            if file.id == request.match_info["id"] and file.message:
                name = f"inline; filename*=UTF-8''{quote(file.name, safe='', errors='replace')}"
                headers = _HEADERS | {"Content-Disposition": name}
                return web.Response(
                    body=file.data, content_type="text/plain", charset="utf-8", headers=headers
                )
        raise web.HTTPNotFound

    async def act(self, request: web.Request) -> web.Response:
        try:
            result = await self._perform(_Act.model_validate_json(await request.read()))
        except ValidationError:
            return web.json_response({"error": "That is not something to do here."}, status=400)
        except (LookupError, NoAck) as error:
            return web.json_response({"error": str(error)}, status=409)
        # The result is sent as pairs, since JavaScript would reorder keys that look like numbers.
        return web.json_response({"result": list(result.items())}, headers=_HEADERS)

    async def _perform(self, act: _Act) -> dict[str, str]:
        if act.user not in self.people:
            raise LookupError("There is no such person in this simulation.")
        match act.do:
            case "command":
                await self.slack.command(act.user, act.text)
            case "operate":
                await self._operate(act)
            case "submit":
                return await self.slack.submit(act.user, act.values)
            case "suggest":
                return await self.slack.suggest(act.user, act.block_id, act.text)
            case "close":
                await self.slack.close(act.user)
            case "open_home":
                await self.slack.open_home(act.user)
            case "fault":
                if act.text not in self.faults:
                    raise LookupError("There is no such fault in this simulation.")
                await self.faults[act.text]()
        return {}

    async def _operate(self, act: _Act) -> None:
        seen = self._seen(act.user, self.slack.channel, direct_channel(act.user))
        surfaces: list[Message | Home] = [each for each in seen if each.ts == act.ts]
        if (home := self._home(act.user)) and home.view["id"] == act.ts:
            surfaces.append(home)
        for surface in surfaces:
            for block_id, control in chain(surface.controls, *self._served.get(act.ts, ())):
                if (block_id, control["action_id"]) != (act.block_id, act.action_id):
                    continue
                option = next((o for o in options(control) if o["value"] == act.value), None)
                if option or (control["type"] == "button" and control.get("value") == act.value):
                    return await self.slack.operate(act.user, surface, block_id, control, option)
        raise LookupError("That has just changed. Look at it again.")

    def _remember(self, id: str, surface: Message | Home) -> None:
        """Slack delivers a click on a card that has just been edited, and lets the app judge it."""
        versions = self._served.setdefault(id, deque(maxlen=10))
        if (controls := surface.controls) not in versions:
            versions.append(controls)

    def _seen(self, user: str, *channels: str) -> list[Message]:
        seen = [m for m in self.slack.messages + self.slack.private(user) if m.channel in channels]
        return sorted(seen, key=lambda message: float(message.ts))

    def _home(self, user: str) -> Home | None:
        try:
            return self.slack.home(user)
        except LookupError:
            return None

    def _message(self, message: Message) -> Json:
        self._remember(message.ts, message)
        text = {"spans": [asdict(span) for span in message.text_spans]}
        return {
            "ts": message.ts,
            "thread_ts": message.thread_ts,
            "broadcast": message.broadcast,
            "private": bool(message.only_for),
            "edited": bool(message.edits),
            "blocks": self._parsed(message.blocks) or [{"type": "section", "text": text}],
            "files": [_attachment(file) for file in message.files],
        }

    def _parsed(self, node: Any) -> Any:
        """Return a copy of the Block Kit, with each text object's markup parsed into spans."""
        if isinstance(node, list):
            return [self._parsed(child) for child in node]
        if not isinstance(node, dict):
            return node
        if is_text(node):
            return {"spans": [asdict(span) for span in spans(node, self.slack.names)]}
        return {key: self._parsed(child) for key, child in node.items()}


def _attachment(file: File) -> Json:
    return {
        "name": file.name,
        "title": file.title,
        "size": file.length,
        "url": f"/page/files/{file.id}",
        "preview": "\n".join(file.data[:600].decode(errors="replace").splitlines()[:6]),
    }


async def _file(request: web.Request) -> web.Response:
    name = request.match_info.get("name", "index.html")
    source = files(__package__) / "static" / name
    if not source.is_file():
        raise web.HTTPNotFound
    kind = _TYPES[name.rpartition(".")[2]]
    return web.Response(text=source.read_text("utf-8"), content_type=kind, headers=_HEADERS)
