"""A message, and what a person would make of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from integrations.simulated.slack import mrkdwn

Json = dict[str, Any]


@dataclass
class Message:
    ts: str
    channel: str
    text: str = ""
    blocks: list[Json] = field(default_factory=list)
    thread_ts: str | None = None
    broadcast: bool = False
    metadata: Json | None = None
    edits: int = 0
    only_for: str | None = None
    link_names: bool = False
    mentions: set[str] = field(default_factory=set)
    """Who was notified when it was posted. An edit notifies no one: see `named`."""
    names: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    @property
    def content(self) -> str:
        """What is on the screen, without markup. Blocks hide `text`."""
        if not self.blocks:
            return mrkdwn.readable(self.text_spans)
        return "\n".join(mrkdwn.readable(spans(text, self.names)) for text in texts(self.blocks))

    @property
    def text_spans(self) -> list[mrkdwn.Span]:
        return mrkdwn.parse(self.text, self.names, verbatim=not self.link_names)

    @property
    def named(self) -> set[str]:
        """Whom it mentions as it now stands: IDs, "channel", "here" or "everyone"."""
        passages = [self.text_spans, *(spans(text, self.names) for text in texts(self.blocks))]
        return {target for passage in passages for target in mrkdwn.mentioned(passage)}

    @property
    def buttons(self) -> list[str]:
        return [label(element) for _, element in self.controls if element["type"] == "button"]

    @property
    def options(self) -> list[str]:
        return [label(option) for _, element in self.controls for option in options(element)]

    @property
    def controls(self) -> list[tuple[str, Json]]:
        """Every button and menu, with the ID of its block."""
        return [
            (block["block_id"], element)
            for block in self.blocks
            for element in elements(block)
            if "action_id" in element
        ]


def label(button_or_option: Json) -> str:
    return mrkdwn.unescape(button_or_option["text"]["text"])


def options(menu: Json) -> list[Json]:
    groups = menu.get("option_groups", [menu])
    return [option for group in groups for option in group.get("options", [])]


def elements(block: Json) -> list[Json]:
    single = [block[key] for key in ("accessory", "element") if key in block]
    return [*single, *block.get("elements", []), *block.get("actions", [])]


def spans(text: Json, names: Mapping[str, str]) -> list[mrkdwn.Span]:
    if text["type"] == "mrkdwn":
        return mrkdwn.parse(text["text"], names, verbatim=text.get("verbatim", False))
    return [mrkdwn.Span("text", mrkdwn.unescape(text["text"]))]


def is_text(node: Json) -> bool:
    return node.get("type") in ("mrkdwn", "plain_text", "raw_text", "markdown")


def texts(node: Any) -> Iterator[Json]:
    """The text objects in view: not those in a closed menu or a dialog."""
    if isinstance(node, list):
        for child in node:
            yield from texts(child)
    elif isinstance(node, dict):
        if is_text(node):
            yield node
        else:
            hidden = ("options", "option_groups", "confirm")
            yield from texts([child for key, child in node.items() if key not in hidden])


def with_ids(blocks: list[Json]) -> list[Json]:
    """Slack makes up the block and action IDs that the app left out."""
    for row, block in enumerate(blocks):
        block.setdefault("block_id", f"={row}")
        for column, element in enumerate(elements(block)):
            if not is_text(element) and element["type"] != "image":
                element.setdefault("action_id", f"={row}.{column}")
    return blocks
