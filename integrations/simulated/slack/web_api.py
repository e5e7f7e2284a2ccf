"""The side of Slack that the bot calls: the Web API and response URLs, and their failures."""

import copy
import json
import re
import secrets
import time
from collections import defaultdict, deque
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

from integrations.simulated.slack.block_kit import BadPayload, check_blocks, check_view
from integrations.simulated.slack.messages import File, Home, Json, Message
from integrations.simulated.slack.records import Records, describe_file, direct_channel
from integrations.simulated.slack.shapes import taken_apart

RESPONSE_URL, UPLOAD_URL = "response_url", "upload_url"
MAX_FILE_BYTES = 2**30
TRIGGER_SECONDS = 3
RESPONSE_SECONDS, RESPONSE_USES = 30 * 60, 5


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    body: Json | str
    """JSON, except for the HTML page of an outage and the receipt for an upload."""


class _Refused(Exception):
    """A well-formed call that cannot be carried out."""

    def __init__(self, error: str, **extra: Any) -> None:
        self.error, self.extra = error, extra


class WebApi(Records):
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        super().__init__(clock)
        self.scopes = {
            "commands",
            "chat:write",
            "channels:history",
            "files:write",
            "usergroups:read",
            "users:read",
            "users:read.email",
        }
        self.emails: dict[str, str] = {}
        """User IDs by address."""
        self.down = False
        self.invited = True
        """Whether the bot is a member of the channel."""
        self.home_tab = True
        """Whether the app's Home tab is switched on."""
        self.calls: deque[tuple[float, str]] = deque(maxlen=10_000)
        self._failures: defaultdict[str, deque[Reply]] = defaultdict(deque)
        self._lost_replies: list[str] = []
        self._uploads: dict[str, File] = {}
        self._methods: dict[str, tuple[Callable[[Json], Json], str | None]] = {
            "auth.test": (self._auth_test, None),
            "apps.connections.open": (self._connections_open, None),
            "blocks.validate": (self._validate, None),
            "chat.postMessage": (self._post_message, "chat:write"),
            "chat.update": (self._update, "chat:write"),
            "chat.postEphemeral": (self._post_ephemeral, "chat:write"),
            "chat.getPermalink": (self._permalink, None),
            "conversations.history": (self._history, "channels:history"),
            "conversations.info": (self._channel_info, "channels:read"),
            "conversations.replies": (self._replies, "channels:history"),
            "files.getUploadURLExternal": (self._begin_upload, "files:write"),
            "files.completeUploadExternal": (self._complete_upload, "files:write"),
            "usergroups.users.list": (self._group_members, "usergroups:read"),
            "users.lookupByEmail": (self._look_up_email, "users:read.email"),
            "views.open": (self._open_view, None),
            "views.publish": (self._publish_view, None),
            "views.update": (self._update_view, None),
        }

    def call(self, method: str, args: Json, token: str | None) -> Reply:
        def run() -> Json:
            if method not in self._methods:
                raise _Refused("unknown_method")
            handler, scope = self._methods[method]
            if token or method != "blocks.validate":
                self._authorise(method, scope, token)
            return handler(_decoded(args))

        return self._serve(method, run, refusal_status=200)

    def respond(self, key: str, body: Json) -> Reply:
        """A post to `/response/KEY`. Among the faults and calls, its name is "response_url"."""
        return self._serve(RESPONSE_URL, lambda: self._respond(key, body), refusal_status=404)

    def upload(self, key: str, data: bytes) -> Reply:
        """A post to `/upload/KEY`. Among the faults and calls, its name is "upload_url"."""
        reply = self._serve(UPLOAD_URL, lambda: self._upload(key, data), refusal_status=400)
        if reply.status != 200:
            return reply
        # Only the status tells a client how an upload went.
        if reply.body != {"ok": True}:
            return reply._replace(status=500)
        return Reply(200, {}, f"OK - {len(data)}")

    def fail_next(
        self, method: str, error: str, times: int = 1, retry_after: int | None = None
    ) -> None:
        reply = Reply(200, {}, {"ok": False, "error": error})
        if error == "ratelimited":
            reply = Reply(
                429, {"Retry-After": str(1 if retry_after is None else retry_after)}, reply.body
            )
        self._failures[method] += [reply] * times

    def lose_next_reply(self, method: str) -> None:
        self._lost_replies.append(method)

    def _serve(self, method: str, run: Callable[[], Json], refusal_status: int) -> Reply:
        self.calls.append((self.clock(), method))
        if self.down:
            return Reply(503, {}, "<html><body><h1>Service Unavailable</h1></body></html>")
        if self._failures.get(method):
            return self._failures[method].popleft()
        try:
            body = {"ok": True, **copy.deepcopy(run())}
        except _Refused as refusal:
            return Reply(refusal_status, {}, {"ok": False, "error": refusal.error, **refusal.extra})
        except BadPayload as bad:
            self._reject(method, bad)
            body = {"ok": False, "error": bad.error, "response_metadata": {"messages": bad.details}}
            return Reply(refusal_status, {}, body)
        if method in self._lost_replies:
            self._lost_replies.remove(method)
            raise ConnectionResetError(f"the reply to {method} was lost")
        return Reply(200, {"x-oauth-scopes": ",".join(sorted(self.scopes))}, body)

    def _authorise(self, method: str, scope: str | None, token: str | None) -> None:
        if not token:
            raise _Refused("not_authed")
        if token not in (self.bot_token, self.app_token):
            raise _Refused("invalid_auth")
        if token != (self.app_token if method.startswith("apps.") else self.bot_token):
            raise _Refused("not_allowed_token_type")
        if scope and scope not in self.scopes:
            raise _Refused("missing_scope", needed=scope, provided=",".join(sorted(self.scopes)))

    def _auth_test(self, args: Json) -> Json:
        return {
            "url": f"{self.base_url}/",
            "team": "Simulation",
            "team_id": self.team_id,
            "user": "drainbot",
            "user_id": self.bot_user_id,
            "bot_id": self.bot_id,
            "is_enterprise_install": False,
        }

    def _connections_open(self, args: Json) -> Json:
        return {"url": f"ws{self.base_url.removeprefix('http')}/socket?ticket={self.app_token}"}

    def _post_message(self, args: Json) -> Json:
        channel = str(args.get("channel"))
        channel = direct_channel(channel) if _is_user(channel) else self._joined(args)
        thread_ts = self._thread_root(channel, args.get("thread_ts"))
        metadata = _metadata(args)
        message = self._post(
            channel,
            args,
            thread_ts=thread_ts,
            broadcast=bool(thread_ts) and _flag(args, "reply_broadcast"),
            link_names=_links_names(args),
            metadata=metadata,
        )
        reply = {"channel": channel, "ts": message.ts, "message": self._describe(message)}
        if args.get("metadata") and not metadata:
            reply["warning"] = "invalid_metadata_format"
        return reply

    def _update(self, args: Json) -> Json:
        message = self._find(args, "ts")
        if len(str(args.get("text", ""))) > 4000:
            raise BadPayload("msg_too_long")
        self._edit(message, args)
        message.link_names = _links_names(args)
        message.metadata = _metadata(args) or message.metadata
        return {"channel": message.channel, "ts": message.ts, "message": self._describe(message)}

    def _post_ephemeral(self, args: Json) -> Json:
        channel, user = self._conversation(args), str(args.get("user"))
        if not _is_user(user):
            raise _Refused("user_not_in_channel")
        thread_ts = self._thread_root(channel, args.get("thread_ts"))
        return {"message_ts": self._post(channel, args, only_for=user, thread_ts=thread_ts).ts}

    def _permalink(self, args: Json) -> Json:
        message = self._find(args, "message_ts")
        path = f"archives/{message.channel}/p{message.ts.replace('.', '')}"
        return {"channel": message.channel, "permalink": f"{self.base_url}/{path}"}

    def _history(self, args: Json) -> Json:
        channel = self._joined(args)
        shown = [
            m for m in self.messages if m.channel == channel and (m.broadcast or not m.thread_ts)
        ]
        return self._page(_between(shown[::-1], args), args)

    def _replies(self, args: Json) -> Json:
        root = self._thread_root(self._conversation(args), args.get("ts"))
        if not root:
            raise _Refused("thread_not_found")
        # The parent comes first, however old it is.
        parent = [m for m in self.messages if m.ts == root]
        replies = [m for m in self.messages if m.thread_ts == root]
        return self._page(parent + _between(replies, args), args)

    def _channel_info(self, args: Json) -> Json:
        if (channel := self._conversation(args)) != self.channel:
            raise _Refused("missing_scope", needed="im:read")
        return {
            "channel": {
                "id": channel,
                "name": self.channel_name,
                "is_channel": True,
                "is_private": False,
                "is_archived": False,
                "is_ext_shared": False,
                "is_member": self.invited,
            }
        }

    def _begin_upload(self, args: Json) -> Json:
        name, length = args.get("filename"), str(args.get("length"))
        if not name or not isinstance(name, str):
            raise BadPayload("invalid_arguments", "missing required field: filename")
        if not re.fullmatch(r"[0-9]{1,10}", length) or not 0 < int(length) <= MAX_FILE_BYTES:
            raise BadPayload("invalid_arguments", f"length must be 1 to {MAX_FILE_BYTES}")
        key, file = (
            secrets.token_hex(12),
            File(f"F{secrets.token_hex(5).upper()}", name, int(length)),
        )
        self._uploads[key] = file
        return {"upload_url": f"{self.base_url}/upload/{key}", "file_id": file.id}

    def _upload(self, key: str, data: bytes) -> Json:
        if not (file := self._uploads.get(key)):
            raise _Refused("file_not_found")
        if len(data) != file.length:
            raise BadPayload("invalid_arguments", f"{len(data)} bytes, but length {file.length}")
        file.data = data
        return {}

    def _complete_upload(self, args: Json) -> Json:
        titles = _titles(args.get("files"))
        arrived = {file.id: key for key, file in self._uploads.items() if file.data}
        if titles.keys() - arrived.keys():
            raise _Refused("file_not_found")
        files = [self._uploads[arrived[file_id]] for file_id in titles]
        message = None
        if "channel_id" in args:
            channel = self._joined({"channel": args["channel_id"]})
            thread_ts = self._thread_root(channel, args.get("thread_ts"))
            comment = args.get("initial_comment")
            body = {"text": comment} if comment else {"blocks": args.get("blocks")}
            message = self._post(channel, body, thread_ts=thread_ts, files=files)
        elif "thread_ts" in args:
            raise BadPayload("invalid_arguments", "thread_ts needs channel_id")
        for file in files:
            file.title, file.message = titles[file.id] or file.name, message
            self.files.append(self._uploads.pop(arrived[file.id]))
        return {"files": [describe_file(file) for file in files]}

    def _validate(self, args: Json) -> Json:
        """A question, so what it finds is not among the `rejected`."""
        given = [key for key in ("blocks", "message", "view") if key in args]
        if len(given) != 1:
            raise BadPayload("invalid_arguments", "give exactly one of blocks, message and view")
        [kind] = given
        try:
            if kind == "view":
                check_view(args[kind], "modal", "home")
            elif kind == "blocks":
                check_blocks(args[kind], charts=self.charts)
            elif isinstance(args[kind], dict):
                self._text_and_blocks(args[kind])
            else:
                raise BadPayload("must provide an object")
        except BadPayload as bad:
            # Pointers start at the argument that was given.
            errors = [
                {
                    "code": "failed_constraint",
                    "message": why,
                    "pointer": at.removeprefix(f"/{kind}"),
                }
                for why, at in map(taken_apart, bad.details or [bad.error])
            ]
            raise _Refused(f"invalid_{kind}", errors=errors) from None
        return {}

    def _group_members(self, args: Json) -> Json:
        if (members := self.groups.get(str(args.get("usergroup")))) is None:
            raise _Refused("no_such_subteam")
        return {"users": members}

    def _look_up_email(self, args: Json) -> Json:
        if not (user := self.emails.get(str(args.get("email")).lower())):
            raise _Refused("users_not_found")
        return {"user": {"id": user, "team_id": self.team_id, "name": self.names.get(user, user)}}

    def _open_view(self, args: Json) -> Json:
        view = self._stored_view(args.get("view"))
        if not (trigger := self._triggers.get(str(args.get("trigger_id")))):
            raise _Refused("invalid_trigger_id")
        if trigger.uses:
            raise _Refused("exchanged_trigger_id")
        if self.clock() - trigger.issued > TRIGGER_SECONDS:
            raise _Refused("expired_trigger_id")
        trigger.uses += 1
        self._modals[trigger.user] = [view]
        return {"view": view}

    def _publish_view(self, args: Json) -> Json:
        if not _is_user(user := str(args.get("user_id"))):
            raise BadPayload("invalid_arguments", "user_id must be a user's ID")
        if not self.home_tab:
            raise _Refused("not_enabled")
        home = self._homes.get(user)
        view = self._stored_view(args.get("view"), home.view["id"] if home else None, "home")
        if home and args.get("hash", home.view["hash"]) != home.view["hash"]:
            raise _Refused("hash_conflict")
        self._homes.setdefault(user, Home(view, self.names)).show(view)
        return {"view": view}

    def _update_view(self, args: Json) -> Json:
        for stack in self._modals.values():
            for index, view in enumerate(stack):
                if view["id"] == args.get("view_id"):
                    if args.get("hash", view["hash"]) != view["hash"]:
                        raise _Refused("hash_conflict")
                    stack[index] = self._stored_view(args.get("view"), view["id"])
                    return {"view": stack[index]}
        raise _Refused("not_found")

    def _respond(self, key: str, body: Json) -> Json:
        ticket = self._response_urls.get(key)
        if not ticket or self.clock() - ticket.issued > RESPONSE_SECONDS:
            raise _Refused("expired_url")
        if ticket.uses >= RESPONSE_USES:
            raise _Refused("used_url")
        ticket.uses += 1
        if ticket.message and _flag(body, "delete_original"):
            self.delete(ticket.message)
        elif ticket.message and _flag(body, "replace_original", default=True):
            self._edit(ticket.message, body)
        else:
            self._reply(ticket.user, body, ticket.message.channel if ticket.message else None)
        return {}

    def _conversation(self, args: Json) -> str:
        channel = str(args.get("channel"))
        if channel != self.channel and all(m.channel != channel for m in self.messages):
            raise _Refused("channel_not_found")
        return channel

    def _joined(self, args: Json) -> str:
        if (channel := self._conversation(args)) == self.channel and not self.invited:
            raise _Refused("not_in_channel")
        return channel

    def _find(self, args: Json, key: str) -> Message:
        wanted = (self._conversation(args), args.get(key))
        for message in reversed(self.messages):
            if (message.channel, message.ts) == wanted:
                return message
        raise _Refused("message_not_found")

    def _thread_root(self, channel: str, ts: object) -> str | None:
        """A thread outlives its parent. A reply to no thread at all lands in the channel."""
        if ts:
            for message in reversed(self.messages):
                if message.channel == channel and ts in (message.ts, message.thread_ts):
                    return message.thread_ts or message.ts
        return None

    def _page(self, messages: list[Message], args: Json) -> Json:
        start = 0
        if cursor := args.get("cursor"):
            cursors = [f"next_ts:{message.ts}" for message in messages]
            if cursor not in cursors:
                raise _Refused("invalid_cursor")
            start = cursors.index(cursor)
        limit = str(args.get("limit", 100))
        if not limit.isdecimal():
            raise BadPayload("invalid_arguments", "limit must be a number")
        end = start + min(int(limit) or 100, 999)
        more = end < len(messages)
        whole = _flag(args, "include_all_metadata")
        return {
            "messages": [self._describe(m, whole_metadata=whole) for m in messages[start:end]],
            "has_more": more,
            "response_metadata": {"next_cursor": f"next_ts:{messages[end].ts}" if more else ""},
        }


def _is_user(name: str) -> bool:
    return bool(re.fullmatch(r"[UW][A-Z0-9]+", name))


def _flag(args: Json, key: str, default: bool = False) -> bool:
    return str(args.get(key, default)).lower() in ("1", "true")


def _links_names(args: Json) -> bool:
    return _flag(args, "link_names") or args.get("parse") == "full"


def _decoded(args: Json) -> Json:
    """In a form or a query, structured arguments come as JSON text."""
    args = {key: value for key, value in args.items() if value is not None}
    for key in ("blocks", "metadata", "view", "message", "files"):
        if isinstance(args.get(key), str):
            try:
                args[key] = json.loads(args[key])
            except ValueError:
                named = key in ("blocks", "metadata")
                raise BadPayload(
                    f"invalid_{key}_format" if named else "invalid_arguments"
                ) from None
    return args


def _titles(files: Any) -> dict[str, str]:
    """By file ID, and empty where the app gave none."""
    listed = isinstance(files, list) and all(isinstance(f, dict) and "id" in f for f in files)
    if not files or not listed:
        raise BadPayload("invalid_arguments", "files must be an array of objects with an id")
    return {str(file["id"]): str(file.get("title") or "") for file in files}


def _metadata(args: Json) -> Json | None:
    match args.get("metadata"):
        case {"event_type": str(kind), "event_payload": dict(payload)}:
            if re.fullmatch(r"[\w-]+", kind, re.ASCII):
                return {"event_type": kind, "event_payload": copy.deepcopy(payload)}
    return None


def _between(messages: list[Message], args: Json) -> list[Message]:
    def bound(key: str, default: str) -> Decimal:
        try:
            return Decimal(str(args.get(key) or default))
        except InvalidOperation:
            raise BadPayload(f"invalid_ts_{key}") from None

    oldest, latest = bound("oldest", "0"), bound("latest", "Infinity")
    if _flag(args, "inclusive"):
        return [m for m in messages if oldest <= Decimal(m.ts) <= latest]
    return [m for m in messages if oldest < Decimal(m.ts) < latest]
