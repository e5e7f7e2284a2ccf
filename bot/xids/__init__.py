"""What the driver's Xid and SXid codes mean. The rows are in `table.toml`."""

import tomllib
from collections.abc import Mapping
from enum import StrEnum
from functools import cache
from importlib.resources import files

from pydantic import BaseModel, ConfigDict

from bot.model import Severity


class Cause(StrEnum):
    HARDWARE = "hardware"
    """Or its firmware or driver. At `info` it is a weak signal, which adds up with others."""
    APPLICATION = "application"
    """It matters only when it recurs on one GPU under different jobs."""
    HARMLESS = "harmless"
    """A side effect, or a mere notice. It never counts."""
    UNKNOWN = "unknown"


class Row(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    meaning: str = "a code that is not in the table"
    cause: Cause = Cause.UNKNOWN
    severity: Severity = Severity.INFO
    next_step: str = ""
    dooms: bool = False
    """Work on the GPU can no longer run or checkpoint."""


class Table:
    """The shipped rows, with a site's own fields laid over them."""

    def __init__(
        self, xids: Mapping[int, Row] | None = None, sxids: Mapping[int, Row] | None = None
    ) -> None:
        self._own = {"xid": xids or {}, "sxid": sxids or {}}

    def row(self, code: int, *, switch: bool = False) -> Row:
        family = "sxid" if switch else "xid"
        row = _shipped()[family].get(code, Row())
        if (own := self._own[family].get(code)) is None:
            return row
        # A site that rates a code we do not know thereby knows it.
        known = {"cause": Cause.HARDWARE} if row.cause is Cause.UNKNOWN else {}
        return row.model_copy(update=known | own.model_dump(exclude_unset=True))


@cache
def _shipped() -> dict[str, dict[int, Row]]:
    tables = tomllib.loads((files(__name__) / "table.toml").read_text(encoding="utf-8"))
    return {
        family: {int(code): Row(**row) for code, row in rows.items()}
        for family, rows in tables.items()
    }
