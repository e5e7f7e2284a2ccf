"""For each scheduler, what its users and its admin do, in the same words.

A driver has four empty `nodes` of 8 GPUs each. A job is known by the name that a person would type.
"""

import asyncio
import subprocess
import time

from bot.model import CheckOutput, Node
from integrations.simulated.fleet import SimulatedCluster
from integrations.slurm import SlurmScheduler, SlurmSettings
from tests.labs.kube import Relay


async def eventually(question, timeout=30):
    """The first true answer of an async question."""
    deadline = time.monotonic() + timeout
    while not (answer := await question()):
        assert time.monotonic() < deadline, f"still not true after {timeout} s"
        await asyncio.sleep(0.05)
    return answer


class WholeJobs:
    """A scheduler whose workloads are whole jobs."""

    protection = ("cannot be requeued", "cancels it for good")

    @staticmethod
    def job_of(work):
        return work.id


class Simulated(WholeJobs):
    def __init__(self, _request):
        self.nodes = [f"gpu{number}" for number in range(4)]
        self._fleet = SimulatedCluster(time.time, (Node(name, gpus=8) for name in self.nodes))
        self._fleet.check_results = self._run
        self._jobs = {}

    def connect(self):
        return self._fleet

    def submit(self, nodes, *, protected=False):
        job = self._fleet.submit(nodes, protected="cannot be requeued" if protected else "")
        self._jobs[job.id] = job
        return job.id

    def finish(self, job):
        self._fleet.finish(self._jobs[job])

    def fate(self, job):
        state = self._jobs[job].state
        return {"stopping": "requeued", "pending": "requeued"}.get(state, state)

    def times_requeued(self, job):
        return self._jobs[job].stops

    def occupy_all_but(self, nodes):
        self.submit([name for name in self.nodes if name not in nodes])

    def restart(self, job):
        assert self.fate(job) == "running"

    def drain_by_hand(self, name, reason):
        self._fleet.drain_by_hand(name, reason)

    def silence(self, name):
        self._fleet.change(name, responding=False)

    def wait_for_node(self, name):
        return lambda: self._fleet.is_open(name)

    def cut_off(self):
        self._fleet.down = True

    @staticmethod
    def _run(_node, command):
        done = subprocess.run(["sh", "-c", command], capture_output=True, text=True)
        return CheckOutput(done.returncode, done.stdout + done.stderr)


class Slurm(WholeJobs):
    def __init__(self, request):
        self._lab = request.getfixturevalue("slurm")
        self.nodes = self._lab.nodes

    def connect(self):
        conf = str(self._lab.impatient_conf())
        return SlurmScheduler(SlurmSettings(scheduler="slurm", slurm_conf=conf))

    def submit(self, nodes, *, protected=False):
        requeue = "--no-requeue" if protected else "--requeue"
        return self._lab.submit("--job-name=train", "--gres=gpu:8", requeue, nodes=nodes)

    def finish(self, job):
        self._lab.run("scancel", job)
        self._lab.wait_until(lambda: self.fate(job) == "ended")

    def fate(self, job):
        """One of running, requeued and ended, once it has settled."""
        self._lab.wait_until(lambda: self._lab.job(job)["state"] != "COMPLETING")
        return {"RUNNING": "running", "PENDING": "requeued"}.get(
            self._lab.job(job)["state"], "ended"
        )

    def times_requeued(self, job):
        return self._lab.job(job)["restarts"]

    def occupy_all_but(self, nodes):
        """Needless here, as a job is tied to the nodes that it was submitted to."""

    def restart(self, job):
        assert self.fate(job) == "requeued"
        # Any sooner, and the node may refuse the job's new credential.
        self._lab.run("scontrol", "update", f"JobId={job}", "StartTime=now+2")
        self._lab.wait_until(lambda: self.fate(job) == "running")

    def drain_by_hand(self, name, reason):
        self._lab.update(name, "DRAIN", reason)

    def silence(self, name):
        self._lab.stop_slurmd(name)

    def wait_for_node(self, name):
        """Have a user wait for the node. The function returned says whether they got it."""
        job = self._lab.submit(nodes=[name], wait=False)
        return lambda: self._lab.job(job)["state"] != "PENDING"

    def cut_off(self):
        self._lab.stop_controller()


class Kubernetes:
    """A job is a gang of pods from a StatefulSet, which replaces them sooner than a Job does."""

    protection = ("has no controller to make it again", "deletes it for good")

    def __init__(self, request):
        self._lab = request.getfixturevalue("kube")
        self.nodes = self._lab.nodes
        self._relay = Relay(self._lab.port)
        request.addfinalizer(self._relay.cut)
        self._runs, self._size = set(), 0

    @staticmethod
    def job_of(work):
        return f"{work.owner}/{work.name}"

    def connect(self):
        return self._lab.connect(kubeconfig=self._lab.kubeconfig(port=self._relay.port))

    def submit(self, nodes, *, protected=False):
        gang = {"labels": {"training.kubeflow.org/job-name": "train"}, "gpus": 8}
        if protected:
            self._lab.pod("train", *nodes, **gang)
        else:
            self._lab.workload("StatefulSet", "train", nodes, len(nodes), **gang)
        self._size = len(self._pods())
        return f"{self._lab.namespace}/train"

    def finish(self, job):
        self._lab.delete("StatefulSet", "train")
        self._lab.wait_until(lambda: not self._pods())

    def fate(self, job):
        """One of running, requeued and ended, once it has settled."""

        def settled():
            pods = self._pods()
            if any("deletionTimestamp" in pod["metadata"] for pod in pods):
                return None
            if not (pods or self._lab.list("StatefulSet")):
                return "ended"
            running = all(pod["status"]["phase"] == "Running" for pod in pods)
            return len(pods) == self._size and ("running" if running else "requeued")

        return self._lab.wait_until(settled)

    def times_requeued(self, job):
        return len(self._runs) - self._size

    def occupy_all_but(self, nodes):
        """Needless here, as a job is tied to the nodes that it was submitted to."""

    def restart(self, job):
        self._lab.wait_until(lambda: self.fate(job) == "running")

    def drain_by_hand(self, name, reason):
        self._lab.cordon(name, reason)

    def silence(self, name):
        self._lab.silence(name)

    def wait_for_node(self, name):
        self._lab.pod("waiting", name, wait=False)
        return lambda: "nodeName" in self._lab.get("Pod", "waiting")["spec"]

    def cut_off(self):
        self._relay.cut()

    def _pods(self):
        pods = self._lab.pods("train")
        self._runs |= {pod["metadata"]["uid"] for pod in pods}
        return pods
