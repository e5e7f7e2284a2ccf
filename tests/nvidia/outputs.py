"""Texts for the readers: simulated ones, which every clone has, and captured ones."""

from integrations.simulated.gpu_tools import output_of
from tests.labs.peers import sample

# A kind of output, the check that reads it, and a command that prints it.
TOOLS = {
    "nvidia-smi": ("gpus", "nvidia-smi -q -x"),
    "nvlink": ("nvlink", "nvidia-smi nvlink -s && nvidia-smi -q -x"),
    "ibstat": ("fabric", "ibstat"),
    "nccl-tests": ("collective", "all_reduce_perf -b 1G -e 8G -f 2 -g 8"),
    "gpu-burn": ("burn-in", "gpu_burn 60"),
    "dcgmi": ("burn-in", "dcgmi diag -r 3 -j"),
}


def simulated(kind, node="gpu-01", **settings):
    return output_of(TOOLS[kind][1], node=node, **settings)


def captured(name):
    """As bytes, since reading as text would turn gpu-burn's carriage returns into line ends."""
    return sample(name).read_bytes().decode()
