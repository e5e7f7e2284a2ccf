"""What a scheduler reports, in the same words for every scheduler."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from bot.prose import Text


@dataclass(frozen=True, slots=True)
class Mark:
    """What we write on a node that we take out. The request's number says that it is ours."""

    request: int
    reason: str


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    state: str = ""
    """The scheduler's own word for the state; only ever shown."""
    identity: str = ""
    """Changes when another machine takes this name. Empty if the scheduler cannot tell."""
    aliases: tuple[str, ...] = ()
    """Other host names and addresses by which an alert may name it."""
    rack: str = ""
    gpus: int = 0
    gpu_model: str = ""
    pools: tuple[str, ...] = ()
    """The groups of nodes that work is submitted to."""

    out: bool = False
    """Someone closed it to new work. The next four fields are empty unless this is set."""
    marked_by: int | None = None
    """The request whose `Mark` keeps it out; None if the reason is someone else's."""
    reason: str = ""
    taken_by: str = ""
    out_since: float | None = None

    busy: bool = False
    """The state does not prove the node empty, whatever the list of work says."""
    responding: bool = True
    dormant: bool = False
    """Powered down, or being removed by an autoscaler: neither adopted nor counted as out."""


class Workload(BaseModel, frozen=True):
    """One run of something that the scheduler can stop."""

    id: str
    run: str
    """Tells this run from a later one under the same `id`."""
    label: Text
    """What people call it: "job 8812"."""
    name: Text = ""
    owner: Text = ""
    gpus: int | None = None
    """Over all its nodes; None if not known."""
    nodes: tuple[str, ...] = ()
    started_at: float | None = None
    ends_by: float | None = None
    """Its time limit, if it has one."""
    protected: Text = ""
    """Why it would not come back if stopped, as a predicate: "is interactive"."""
    stopping: bool = False
    """It has been told to end, and is cleaning up."""
    stuck: Text = ""
    """Why it will not finish stopping by itself, as a sentence."""
    force_effect: Text = ""
    """What a forced stop does beyond a normal one: "cancels it for good"."""

    @property
    def key(self) -> str:
        return f"{self.id}@{self.run}"

    @property
    def title(self) -> str:
        return f"{self.label} ({self.name})" if self.name else self.label


@dataclass(frozen=True, slots=True)
class Snapshot:
    nodes: Mapping[str, Node]
    work: Mapping[str, Sequence[Workload]]
    """For each node whose work was asked for. A node that is missing here is unknown, not empty."""


@dataclass(frozen=True, slots=True)
class CheckJob:
    """One run of one command on a node that is closed to users."""

    id: str
    """Unique to this run; lower-case letters, digits and dashes."""
    command: str
    """A line for `sh -c` on the node, from the site's configuration."""
    timeout: float
    mark: Mark


@dataclass(frozen=True, slots=True)
class CheckOutput:
    exit_code: int | None
    """None if the command did not run to its end; `text` then says why."""
    text: str
