"""The people and policies that act on drains, and their roles."""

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
    clusters: frozenset[str] | None = None
    """The clusters in which the role holds; None for all. Elsewhere, the actor is a member."""
    is_site_wide: bool = True
    """False for someone who has the role only from a cluster's own list of approvers."""

    def may_approve_in(self, cluster: str) -> bool:
        return self.role >= Role.APPROVER and (self.clusters is None or cluster in self.clusters)

    @property
    def is_person(self) -> bool:
        return self != BOT and not self.id.startswith("policy:")


BOT = Actor("drainbot")


def policy_actor(key: str) -> Actor:
    """Return the actor for a policy that the site enabled. It is an approver, never an admin."""
    return Actor(f"policy:{key}", Role.APPROVER)


PATROL, AUTO_REPAIR = policy_actor("patrol"), policy_actor("auto_repair")
POOL = policy_actor("spares")


class Declined(Exception):
    """The bot refuses a command or a click. The message tells the person why, and what to do."""
