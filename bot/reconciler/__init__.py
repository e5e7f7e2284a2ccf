"""Makes a cluster match what has been approved: observe, decide, record, act.

`loop` reads a snapshot and sends steps. In between, `decide.run` goes through the stages in one
transaction, with no I/O of its own.
"""

from bot.reconciler.loop import Reconciler

__all__ = ["Reconciler"]
