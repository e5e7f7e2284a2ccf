from enum import StrEnum
from typing import NamedTuple


class Level(StrEnum):
    OK = "ok"
    NOTE = "note"
    """The bot works, with less than it could."""
    FAIL = "FAIL"


class Finding(NamedTuple):
    level: Level
    subject: str
    text: str
