"""What the NVIDIA drivers write to a node's kernel log, as signals."""

from integrations.kernel_log.bursts import incidents, worth_keeping
from integrations.kernel_log.report import describe
from integrations.kernel_log.signals import read_kernel_log

__all__ = ["describe", "incidents", "read_kernel_log", "worth_keeping"]
