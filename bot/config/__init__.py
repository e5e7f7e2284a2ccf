"""The settings that decisions depend on. Each integration adds its own beside these."""

from bot.config.base import Settings
from bot.config.repair import ALL_TYPES, BUILT_IN, REBOOT, Check, Pins, RepairAction
from bot.config.site import AlertRule, ClusterSettings, Policy, SignalSettings, Site

__all__ = [
    "ALL_TYPES",
    "BUILT_IN",
    "REBOOT",
    "AlertRule",
    "Check",
    "ClusterSettings",
    "Pins",
    "Policy",
    "RepairAction",
    "Settings",
    "SignalSettings",
    "Site",
]
