"""Start MLflow's server: `python -m regrasp.registry.server [options of mlflow server]`."""

import os
import sys

# By default it starts four workers, and more processes for jobs that only language models have.
SMALL = {"MLFLOW_WORKERS": "1", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}

if __name__ == "__main__":
    command = [sys.executable, "-m", "mlflow", "server", *sys.argv[1:]]
    os.execve(sys.executable, command, {**SMALL, **os.environ})
