"""The nouns."""

from bot.model.cluster import CheckJob, CheckOutput, Mark, Node, Snapshot, Workload

__all__ = ["CheckJob", "CheckOutput", "Mark", "Node", "Snapshot", "Workload"]
