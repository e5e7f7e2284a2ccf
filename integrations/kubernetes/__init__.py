"""Kubernetes, through its API: cordons, evictions, and pods for checks and reboots."""

from integrations.kubernetes.scheduler import KubernetesScheduler
from integrations.kubernetes.settings import KubernetesSettings

__all__ = ["KubernetesScheduler", "KubernetesSettings"]
