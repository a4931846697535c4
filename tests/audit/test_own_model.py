"""A researcher's own class is trained, scored, gated, traced and exported like regrasp's models."""

import hashlib
import json
import sys
from pathlib import Path

import pytest
from mlflow import MlflowClient

import regrasp
from regrasp.core.errors import ProfileError
from regrasp.engine.plugins import Plugin
from regrasp.models.model import Model
from regrasp.storage.home import Home
from regrasp_runtime import Runtime
from tests.audit.history import flip_byte
from tests.cell import run_name, write_run
from tests.models.examples import messages_of
from tests.shell import answer

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples/own_model.py"
MINE = """
import json
import numpy as np

class Mine:
    def fit(self, data):
        seen = {
            "episodes": data.episodes["episode_id"].to_pylist(),
            "others": [str(x) for t in (data.labels, data.signals()) for x in t["episode_id"]],
            "windows": len(data.windows(1.0)),
        }
        with open(SEEN, "a") as file:
            print(json.dumps(seen), file=file)
        self.force = lambda signals: signals["table:force_z"].to_numpy()

    def score(self, signals):
        return np.maximum(self.force(signals) - 5, 20 - signals["table:tactile_left"].to_numpy())

    def causes(self, signals):
        return {"jam": self.force(signals) > 8, "drop": self.force(signals) <= 8}

    def recovery(self, cause):
        return {"jam": "back_off"}.get(cause)

class Ahead(Mine):
    def score(self, signals):
        return self.force(signals) - self.force(signals).mean()

class Short(Mine):
    def score(self, signals):
        return [1, 2]

class Broken(Mine):
    def score(self, signals):
        return signals["wrnech"]

class Flat(Mine):
    def score(self, signals):
        return np.zeros(len(signals))

class NoModel:
    pass
"""


@pytest.fixture
def mine(history, tmp_path):
    (tmp_path / "mine.py").write_text(f"SEEN = {str(tmp_path / 'seen')!r}{MINE}")
    return tmp_path / "mine.py"


def test_it_is_first_class_from_training_to_the_audit(history, mine, tmp_path):
    assert answer("train", "cell@1", "--model", f"{mine}:Mine")["model"] == "cell/1"
    sha256 = hashlib.sha256(mine.read_bytes()).hexdigest()
    mine.unlink()

    episodes = regrasp.dataset("cell@1").episodes.to_pylist()
    learning = {row["episode_id"] for row in episodes if row["split"] != "test"}
    *folds, final = map(json.loads, (tmp_path / "seen").read_text().splitlines())
    assert set(final["episodes"]) == learning
    assert sorted(x for fold in folds for x in learning - set(fold["episodes"])) == sorted(learning)
    for seen in (*folds, final):
        assert set(seen["others"]) == set(seen["episodes"])
        assert seen["windows"] == 141 * len(seen["episodes"])

    write_run(tmp_path, 54)
    alarm = answer("predict", "cell/1", tmp_path / run_name(54))["logs"][0]["alarms"][-1]
    assert (alarm["cause"], alarm["recovery"]) == ("jam", "back_off")
    assert answer("evaluate", "cell/1")["caught"] == 1
    traced = answer("trace", "cell/1")
    assert (traced["source"], traced["source_sha256"]) == ("mine.py:Mine", sha256)
    assert sha256 in Path(answer("audit", "cell/1")["page"]).read_text()
    assert "offers no ONNX" in answer("export", "cell/1", tmp_path / "out", status=2)["error"]
    assert answer("approve", "cell/1", "--by", "lead", "--reason", "a trial")["model"] == "cell/1"
    assert answer("train", "cell/1")["repeats"]["same_scores"]

    for source in (history.home / "mlflow").rglob("source.py"):
        flip_byte(source)
    assert answer("verify", "cell/1", status=1)["problems"][0]["path"].endswith("source.py")
    assert "were changed" in answer("predict", "cell/1", tmp_path, status=1)["error"]
    with pytest.raises(regrasp.RegraspError, match="not the code"):
        Model.load(source.parent)


def test_one_that_offers_onnx_gives_the_same_alarms_on_the_robot(history, tmp_path):
    answer("train", "cell@1", "--model", f"{EXAMPLE}:Surprise")
    write_run(tmp_path, 54)
    log = regrasp.read(tmp_path / run_name(54))
    runtime = Runtime.load(answer("export", "cell/1", tmp_path / "out")["path"])
    alarms = [alarm for message in messages_of(log) for alarm in runtime.receive(*message)]
    expected = regrasp.model("cell/1").predict(log).alarms
    assert expected
    assert [x.time_ns for x in alarms + runtime.finish()] == [x.time_ns for x in expected]


def test_a_class_that_breaks_the_contract_is_told_how(mine):
    for name, status, message in [
        ("Ahead", 2, "looks ahead"),
        ("Short", 2, "one number for each row"),
        ("Broken", 1, "mine.py, line 35: score() failed. KeyError"),
        ("NoModel", 2, "is no model"),
        ("Mnie", 2, "It has: Mine"),
    ]:
        assert (
            message
            in answer("train", "cell@1", "--model", f"{mine}:{name}", status=status)["error"]
        )
    assert answer("status", "cell")["profiles"][0]["model"] is None


def test_one_that_catches_nothing_fails_its_gate_and_cannot_be_approved(history, mine):
    (history.home / "models").mkdir()
    mine.rename(history.home / "models/mine.py")
    with (history.cell / "regrasp.toml").open("a") as profile:
        profile.write('model = "mine.py:Flat"\n')
    run = answer("run", history.cell)
    assert (run["candidate"], run["gates"][0]["passed"]) == (False, False)
    refusal = answer("approve", "cell/1", "--by", "lead", "--reason", "x", status=1)["error"]
    assert "It noticed none" in refusal


def test_a_profile_names_only_a_file_in_the_home_or_an_installed_package(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "with_the_logs.py").write_text("raise SystemExit('it ran')")
    for reference in (
        f"{tmp_path}/with_the_logs.py:A",
        "../with_the_logs.py:A",
        "with_the_logs:A",
        "os:abort",
    ):
        with pytest.raises(ProfileError, match="may name only those"):
            Plugin.named_by_profile(reference, tmp_path / "models")
    assert (
        Plugin.named_by_profile("pydantic:BaseModel", tmp_path).reference
        == "pydantic.main:BaseModel"
    )


def test_a_packages_module_keeps_its_relative_imports_and_its_old_text(tmp_path, monkeypatch):
    (package := tmp_path / "acme_models").mkdir()
    (package / "__init__.py").write_text("from .arm import Arm")
    (package / "gains.py").write_text("GAIN = 3")
    (package / "arm.py").write_text("from .gains import GAIN\nclass Arm:\n    gain = GAIN")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    plugin = Plugin.named_by_user("acme_models:Arm")
    (package / "arm.py").write_text("class Arm:\n    gain = 0")
    assert (plugin.reference, plugin.load().gain) == ("acme_models.arm:Arm", 3)


def test_a_version_that_someone_else_registered_is_said_to_be_that(trained):
    client = MlflowClient(Home.at().tracking_uri)
    client.create_registered_model("theirs")
    for name in ("cell", "theirs"):
        client.create_model_version(name, str(trained.root))
    client.set_registered_model_alias("cell", "champion", "2")
    for reference in ("cell/2", "theirs/1", "theirs"):
        assert "someone else registered" in answer("trace", reference, status=2)["error"]
    assert 'No model "cell/3"' in answer("trace", "cell/3", status=2)["error"]
    assert 'No model "cell/champion"' in answer("trace", "cell/champion", status=2)["error"]
    assert answer("approve", "cell/1", "--by", "lead", "--reason", "ours")["previous"] is None
