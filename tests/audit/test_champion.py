"""The record decides who is champion, whatever is done in MLflow."""

import re
import shutil
import time
from functools import cache
from pathlib import Path

import pytest
from mlflow import MlflowClient

import regrasp
from regrasp.evaluation.gates import SKILL, Gate
from regrasp.flow import gate
from regrasp.flow.train import Training
from regrasp.registry.history import history_of
from regrasp.registry.lookup import find_model
from regrasp.registry.mirror import sync_mlflow
from regrasp.registry.provenance import Registered
from regrasp.storage import record
from regrasp.storage.home import Home
from regrasp.storage.release import open_release
from tests.audit.history import History, flip_byte
from tests.shell import answer

pytestmark = pytest.mark.slow


@pytest.fixture
def mlflow(trained):
    """`cell/1` is the champion, and `cell/2`, of another seed, is newer."""
    _approve_one_and_train_another(trained.root)
    trained.restore("approved")
    return MlflowClient(Home.at().tracking_uri)


@cache
def _approve_one_and_train_another(root):
    approve("cell/1", "trial on line 2")
    assert answer("train", "cell@1", "--seed", 7)["model"] == "cell/2"
    History(root, {}).save("approved")


def approve(model, reason, *options, by="shift lead", status=0):
    return answer("approve", model, "--by", by, "--reason", reason, *options, status=status)


def meant(reference):
    return answer("trace", reference)["model"]


def shipped(reference, tmp_path):
    return answer("export", reference, tmp_path / reference.replace("/", "-"))


def status():
    return answer("status", "cell")["profiles"][0]


def register(seed):
    """What the assets `registration` and `candidate` do."""
    release = open_release(Home.at(), "cell@1")
    return Training(release, release.profile.model.model_copy(update={"seed": seed})).register()


def entry_of(version, run_id):
    return Registered("cell", version, run_id, "", "cell@1", "", run_id, "", 0)


def fail_the_gates(monkeypatch):
    monkeypatch.setattr(gate, "skill_gate", lambda _: Gate(SKILL, False, "It guesses."))


def test_an_alias_or_a_tag_is_not_believed_but_reported_and_set_right(
    mlflow, tmp_path, monkeypatch
):
    fail_the_gates(monkeypatch)
    assert "It guesses" in approve("cell/2", "hope", status=1)["error"]
    for alias in ("champion", "candidate", "live"):
        mlflow.set_registered_model_alias("cell", alias, "2")
    for key, value in {"gates": "passed", "approved_by": "shift lead"}.items():
        mlflow.set_model_version_tag("cell", "2", key, value)
    assert meant("cell/champion") == status()["champion"] == "cell/1"
    assert regrasp.model("cell/champion").profile.model.seed != 7
    assert {shipped(each, tmp_path)["model"] for each in ("cell", "cell/champion")} == {"cell/1"}
    assert "failed its gates" in shipped("cell/2", tmp_path)["caution"]
    answer("trace", "cell/live", status=2)
    found = answer("verify", "cell/champion", status=1)
    assert (found["subject"], [each["path"] for each in found["problems"]]) == (
        "cell/1",
        ["cell@champion", "cell@candidate", "cell/2", "cell/2"],
    )
    assert gate.screen(Home.at(), find_model(Home.at(), "cell/2")).champion == "cell/1"
    assert int(mlflow.get_model_version_by_alias("cell", "champion").version) == 1
    tags = mlflow.get_model_version("cell", "2").tags
    assert (tags["gates"], "approved_by" in tags) == ("failed", False)
    mlflow.delete_registered_model_alias("cell", "champion")
    answer("verify", "cell/2", status=1)
    register(7)
    assert answer("verify", "cell/2")["ok"]


def test_a_rollback_restores_one_model_and_rejects_the_other_everywhere(
    mlflow, tmp_path, monkeypatch
):
    monkeypatch.setattr(gate, "skill_gate", lambda _: Gate(SKILL, True, "It is skilled."))
    approve("cell", "faster")
    assert meant("cell/candidate") == "cell/2"
    pages = [Path(answer("audit", f"cell/{n}")["page"]) for n in (1, 2)]
    screenings = len(record.entries(Home.at(), "gates", "cell/1"))
    backup = Home.at(shutil.copytree(Home.at().path, tmp_path / "backup"))
    time.sleep(1)  # The record tells time in seconds.
    approve("cell", "it drops <parts>", "--rollback", by="night lead")
    assert len(record.entries(Home.at(), "gates", "cell/1")) == screenings + 1
    assert status()["model"] == meant("cell") == shipped("cell", tmp_path)["model"] == "cell/1"
    assert not gate.last_screening(Home.at(), register(7)).is_candidate
    assert meant("cell/candidate") == "cell/1"
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", Home.at().tracking_uri)
        sync_mlflow(Home.at(backup.path).folder("cell"))
    assert answer("verify", "cell/2")["ok"], "an older copy of the home leaves MLflow alone"

    restored, rejected = map(Path.read_text, pages)
    assert re.search(r"Approved by <b>shift lead</b> on \S+ trial on line 2</p>", restored)
    assert re.search(r"Restored by <b>night lead</b>.* of cell/2. it drops &lt;parts", restored)
    assert "This model was rolled back" in rejected
    assert [bool(re.search(r'"(banner|node) good', x)) for x in (restored, rejected)] == [
        True,
        False,
    ]

    mlflow.delete_model_version("cell", "2")
    assert (register(7).reference, meant("cell")) == ("cell/3", "cell/1")
    assert "not tested on" in approve("cell/3", "", status=2)["error"]
    assert not approve("cell/3", "it was the gripper")["rollback"]
    assert meant("cell") == "cell/3"


def test_a_deleted_version_is_never_named_and_its_number_never_reused(mlflow, tmp_path):
    mlflow.delete_model_version("cell", "2")
    assert status()["model"] == "cell/1"
    assert register(7).reference == "cell/3"
    mlflow.delete_registered_model("cell")
    mlflow.create_registered_model("cell")
    mlflow.create_model_version("cell", str(tmp_path))
    assert "was deleted in MLflow" in answer("export", "cell", tmp_path, status=1)["error"]
    assert "was deleted" in answer("verify", "cell/1", status=1)["problems"][0]["message"]
    assert "was deleted" in status()["warnings"][-1]
    again = register(7)
    assert (again.reference, mlflow.get_model_version("cell", "4").run_id) == (
        "cell/4",
        again.run_id,
    )
    approved = approve("cell/4", "the only one left")
    assert (approved["previous"], approved["gates"][-1]["passed"]) == ("cell/1", None)


def test_a_run_registers_its_model_again_once_that_is_deleted(mlflow, trained):
    assert answer("run", trained.cell)["model"] == "cell/3"
    mlflow.delete_model_version("cell", "3")
    mlflow.set_registered_model_alias("cell", "champion", "2")
    assert answer("run", trained.cell)["model"] == "cell/4"
    assert answer("verify", "cell/4")["ok"]


def test_neither_changed_weights_nor_a_record_cut_short_are_shipped(mlflow, trained, tmp_path):
    approve("cell/2", "faster")
    approve("cell", "slower", "--rollback")
    weights = next(
        trained.home.glob(f"mlflow/**/{find_model(Home.at(), 'cell/2').run_id}/**/*.safetensors")
    )
    flip_byte(weights)
    assert "were changed" in answer("export", "cell/2", tmp_path, status=1)["error"]
    (last := max(trained.home.glob("record/0*.json"))).unlink()
    assert last.name in answer("export", "cell", tmp_path, status=1)["error"]


def test_an_approval_does_not_pass_to_a_model_that_was_given_the_same_number(tmp_path):
    home = Home.at(tmp_path)
    for kind, run_id in ("model", "a"), ("approval", None), ("model", "b"):
        record.append(home, kind, "cell/1", {"entry": entry_of(1, run_id)})
        assert history_of(home.folder("cell")).champion == ("cell/1" if not run_id else None)


def test_a_rollback_rejects_every_champion_since_and_their_weights_under_any_number(tmp_path):
    home = Home.at(tmp_path)
    for number, weights in enumerate("abcbd", 1):
        entry = entry_of(number, str(number))
        files = {"model/data/model/weights.safetensors": weights, "card.json": number}
        record.append(home, "model", f"cell/{number}", {"entry": entry, "files": files})
    for number in 1, 2, 3, 1:
        record.append(home, "approval", f"cell/{number}", {})
    standing = history_of(home.folder("cell"))
    assert [n for n in range(1, 6) if standing.rejection(f"cell/{n}")] == [2, 3, 4]


def test_a_bare_name_exports_no_model_that_failed(trained, tmp_path, monkeypatch):
    fail_the_gates(monkeypatch)
    approve("cell/1", "hope", status=1)
    assert "failed its gates" in answer("export", "cell", tmp_path / "out", status=1)["error"]
    assert "failed its gates" in shipped("cell/1", tmp_path)["caution"]


def test_an_audit_page_overwrites_only_an_earlier_one(trained, tmp_path):
    (theirs := tmp_path / "report.json").write_text("theirs")
    answer("audit", "cell/1", "--out", tmp_path / "report.html", status=2)
    assert theirs.read_text() == "theirs"
    for _ in range(2):
        answer("audit", "cell/1", "--out", tmp_path / "own.html")
