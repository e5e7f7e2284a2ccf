"""Who does things."""

from dataclasses import dataclass
from enum import IntEnum


class Role(IntEnum):
    MEMBER = 1
    APPROVER = 2
    ADMIN = 3


@dataclass(frozen=True)
class Actor:
    id: str
    """A chat user's ID, `cli:LOGIN`, `policy:KEY` or `drainbot`."""
    role: Role = Role.MEMBER

    @property
    def is_person(self) -> bool:
        return self != BOT and not self.id.startswith("policy:")


BOT = Actor("drainbot")


def policy_actor(key: str) -> Actor:
    """A policy that the site switched on. It approves, and never has an admin's powers."""
    return Actor(f"policy:{key}", Role.APPROVER)


class Declined(Exception):
    """What was asked is not done. The message tells the person why, and what to do."""
