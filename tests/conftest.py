pytest_plugins = ["tests.labs.slurm"]
