"""Start MLflow's server: `python -m regrasp.registry.server [options of mlflow server]`."""

import os
import sys
from pathlib import Path

# By default it starts four workers, and more processes for jobs that only language models have.
SMALL = {"MLFLOW_WORKERS": "1", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
MODEL_TRAINING_FIRST = """<script>
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";
</script>"""


def create_app() -> object:
    """MLflow's own application, whose pages open in the view for model training.

    They go by the browser's last choice and by nothing on the server, and without one they show
    every experiment as a language model's, with no runs or models.
    """
    from mlflow.server import app as pages
    from mlflow.server.fastapi_app import app

    index = Path(pages.static_folder, "index.html").read_text("utf-8")
    pages.view_functions["serve"] = lambda: index.replace("<head>", f"<head>{MODEL_TRAINING_FIRST}")
    return app


if __name__ == "__main__":
    command = [sys.executable, "-m", "mlflow", "server", "--app-name=regrasp", *sys.argv[1:]]
    os.execve(sys.executable, command, {**SMALL, **os.environ})
