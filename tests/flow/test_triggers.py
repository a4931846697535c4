import pytest
from mlflow import MlflowClient

from regrasp.engine.results import Results
from regrasp.flow.train import Training
from regrasp.flow.triggers import reason_to_retrain
from regrasp.registry.history import MODEL
from regrasp.registry.lookup import models_of
from regrasp.registry.provenance import Registered
from regrasp.storage import record
from regrasp.storage.home import Home
from regrasp.storage.release import newest_release
from regrasp.storage.tables import CAMERA_VIEWS, FIGURES
from tests.cell import add_labels, run_name, write_run
from tests.shell import answer

pytestmark = pytest.mark.slow


def why(cell, *indices, retrain_share, force_gain=1):
    for index in indices:
        add_labels(cell, *write_run(cell, index))
        header, *rows = (
            line.split(",") for line in (cell / run_name(index)).read_text().splitlines()
        )
        rows = [[time, f"{force_gain * float(force):.4f}", *rest] for time, force, *rest in rows]
        (cell / run_name(index)).write_text(
            "".join(",".join(row) + "\n" for row in [header, *rows])
        )
    (cell / "regrasp.toml").write_text(f"align.rate_hz = 20\nflow.retrain_share = {retrain_share}")
    answer("run", cell, "--until", "release")
    folder = Home.at().folder("cell")
    if not models_of(folder):
        folder.home.mlflow.mkdir()
        (mlflow := MlflowClient(folder.home.tracking_uri)).create_registered_model("cell")
        mlflow.create_model_version("cell", str(cell), run_id="a")
        model = Registered("cell", 1, "a", "", "cell@1", "", "", "", 0)
        record.append(folder.home, MODEL, model.reference, {"entry": model, "files": {}})
    results = Results(folder)
    training = Training.of(newest_release(folder), results.profile.model)
    return reason_to_retrain(
        training, results.profile.flow, *map(results.rows, (FIGURES, CAMERA_VIEWS))
    )


def test_an_unattended_run_waits_for_enough_new_episodes(cell):
    assert why(cell, 12, retrain_share=0.2) is None
    assert "3 episodes are new" in why(cell, 13, 14, retrain_share=0.2)


def test_it_does_not_wait_when_a_channel_has_drifted(cell):
    assert why(cell, *range(24, 29), retrain_share=5) is None
    assert "force_z has drifted" in why(cell, *range(24, 29), retrain_share=5, force_gain=7)
