"""Submit a job that saves itself and requeues on USR2: python3 with_submitit.py LOG_DIR"""

import sys
import time

import submitit


class Training(submitit.helpers.Checkpointable):
    """On the signal, submitit pickles this object and requeues the job."""

    def __init__(self):
        self.step = 0

    def __call__(self):
        print(f"starting from step {self.step}", flush=True)
        while self.step < 100_000:
            time.sleep(0.1)
            self.step += 1


executor = submitit.SlurmExecutor(folder=sys.argv[1])
executor.update_parameters(gres="gpu:8", time=24 * 60, comment="drainbot: signal=USR2")
print(executor.submit(Training()).job_id)
