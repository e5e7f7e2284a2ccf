"""A stand-in for training: python3 train.py RUN_DIR [STEPS]

It checkpoints on USR1 and carries on. On TERM it checkpoints and exits.
"""

import os
import signal
import sys
import time
from pathlib import Path

marker = Path(sys.argv[1]) / "latest"
last_step = int(sys.argv[2]) if len(sys.argv) > 2 else 100_000
is_first_rank = os.environ.get("SLURM_PROCID", "0") == "0"

# The handler only takes note: the state is not consistent in the middle of a step.
received = set()
for number in (signal.SIGUSR1, signal.SIGTERM):
    signal.signal(number, lambda number, _frame: received.add(number))


def save(step):
    # Save the model here. The marker comes last, once every rank's part is on disk.
    if is_first_rank:
        marker.with_suffix(".new").write_text(f"{step}\n")
        marker.with_suffix(".new").replace(marker)


step = int(marker.read_text()) if marker.exists() else 0
print(f"starting from step {step}", flush=True)
while step < last_step:
    time.sleep(0.1)
    step += 1
    if signal.SIGUSR1 in received:
        received.discard(signal.SIGUSR1)
        save(step)
    if signal.SIGTERM in received:
        save(step)
        # With 0, Kubernetes would count the Job as complete.
        sys.exit(128 + signal.SIGTERM)
save(step)
