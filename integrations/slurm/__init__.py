"""Slurm, through its own commands: its REST API cannot requeue a job before 26.05."""

from integrations.slurm.scheduler import SlurmScheduler
from integrations.slurm.settings import SlurmSettings

__all__ = ["SlurmScheduler", "SlurmSettings"]
