import json
import tarfile

import pytest

import regrasp
from regrasp.align.grid import hold_signals
from regrasp.core.wide import to_wide
from regrasp.storage.stored import FORMAT_VERSION
from regrasp_runtime import Runtime
from tests.cell import run_name
from tests.models.examples import messages_of
from tests.promises.stored_home import HOMES, facts
from tests.shell import answer


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_home_of_each_format_opens_whole_verifies_and_takes_a_run(version, tmp_path, monkeypatch):
    with tarfile.open(HOMES / f"format-{version}.tar.xz") as archive:
        archive.extractall(tmp_path)
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "home"))
    assert facts(tmp_path) == json.loads((tmp_path / "facts.json").read_text())
    assert answer("verify", "cell/1")["ok"]
    assert_the_model_works_everywhere(tmp_path)
    again = answer("run", tmp_path / "cell", "--until", "release")
    assert (again["episodes"], again["refused"]) == (23, [])


def assert_the_model_works_everywhere(root):
    """In MLflow's own loader, on the robot, and beside the gates of today."""
    import mlflow.pyfunc

    log = regrasp.read(root / "cell" / run_name(7))
    model = regrasp.model("cell/1")
    expected = model.predict(log)
    [package] = (root / "home/mlflow").rglob("MLmodel")
    rows = to_wide(hold_signals(log, model.profile)).to_pandas()
    scores = mlflow.pyfunc.load_model(str(package.parent)).predict(rows)["score"]
    assert scores.to_numpy() == pytest.approx(expected.score, abs=1e-5)
    runtime = Runtime.load(answer("export", "cell/1", root / "exported")["path"])
    alarms = [alarm for message in messages_of(log) for alarm in runtime.receive(*message)]
    assert [x.time_ns for x in alarms + runtime.finish()] == [x.time_ns for x in expected.alarms]
    assert answer("approve", "cell/1", "--by", "x")["gates"][0]["name"] == "better than chance"
