#!/bin/bash
#SBATCH --job-name=train
#SBATCH --nodes=2
#SBATCH --gres=gpu:8
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --comment="drainbot: signal=USR1 marker=/shared/run7/latest"

# Without "B:" the signal goes to the tasks that srun starts, so this script needs no trap.
srun python3 train.py /shared/run7
