"""Models are listed, compared and scored on other releases, never on what they saw."""

import json
import shutil
import subprocess
import sys
import tarfile

import numpy as np
import pytest
from mlflow import MlflowClient

import regrasp
from regrasp.storage.home import Home
from tests import shell
from tests.audit.history import files_in, replace_in
from tests.cell import DAYS, run_name, write_run
from tests.promises.stored_home import HOMES
from tests.shell import answer

pytestmark = pytest.mark.slow

RUNS, SNAG = range(48, 72), 59
NEW_RUNS = (*range(90, 98), *range(114, 120))
"""Twelve drops, and two runs without failure."""
PROFILE = '[align]\nrate_hz = 20\n[model]\nfamilies = ["linear"]\n'
JAMS_ALONE = """
class JamsAlone:
    def fit(self, data):
        pass

    def score(self, signals):
        return signals["table:force_z"].to_numpy()
"""


def of_days(*days):
    return {run_name(index) for index in RUNS if index % DAYS in days}


def write_labels(folder, rows):
    (folder / "labels.csv").write_text("\n".join(["log,start,end,kind,value", *rows, ""]))


def write_rig(folder, test_days, profile):
    folder.mkdir(exist_ok=True)
    rows = []
    for index in RUNS:
        log, day = run_name(index), index % DAYS
        verdict = write_run(folder, index)[1:]
        rows += [row.replace("jam", "snag") if index == SNAG else row for row in verdict]
        split = "test" if day in test_days else "train"
        rows += [f"{log},,,group,shift-{day}", f"{log},,,split,{split}"]
    write_labels(folder, rows)
    (folder / "regrasp.toml").write_text(profile)
    return folder


def write_slow(folder, rig):
    """On a slower grid: new runs, and five logs that cannot score the rig's models."""
    folder.mkdir()
    rows = [row for index in NEW_RUNS for row in write_run(folder, index)[1:]]
    rows += [f"{run_name(index)},,,group,new-{index % DAYS}" for index in NEW_RUNS]
    header, *lines = (rig / run_name(RUNS[0])).read_text().splitlines()
    shifted = (f"{float(line[:13]) + 9e6:.2f}{line[13:]}" for line in lines[40:])
    (folder / "cut.csv").write_text("\n".join([header, *shifted, ""]))
    for index in 120, 121, 122, 123:
        write_run(folder, index)
    replace_in(folder / run_name(122), "speed", "pace")
    groups = {"cut.csv": "a", run_name(120): "a", run_name(121): "shift-1", run_name(122): "b"}
    for log, group in groups.items():
        rows += [f"{log},,,group,{group}", f"{log},,,outcome,success"]
    write_labels(folder, [*rows, f"{run_name(123)},,,group,b"])
    (folder / "regrasp.toml").write_text("[align]\nrate_hz = 5\n")
    return folder


def release(logs):
    return answer("run", logs, "--until", "release")["release"]


def logs_of(comparison):
    return {episode["log"] for episode in comparison["episodes"]}


def reasons(answered):
    return {own["why"]: own["episodes"] for own in answered["left_out"]}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A home of format 1, with `cell/1`, and two later models of another profile.

    `rig/1` is tested on days 4 and 5, and only day 5 has the cause `snag`. `rig/2` is tested on
    days 3 and 4 of a release whose grid lacks a channel, and sees no drop.
    """
    root = tmp_path_factory.mktemp("better")
    with tarfile.open(HOMES / "format-1.tar.xz") as archive:
        archive.extractall(root)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REGRASP_HOME", str(root / "home"))
        first = answer("run", write_rig(root / "rig", (4, 5), PROFILE))
        (root / "run.json").write_text(json.dumps(first))
        answer("approve", "rig/1", "--by", "lead", "--reason", "a trial")
        write_rig(root / "rig", (3, 4), f'{PROFILE}[streams.table]\nexclude = ["speed"]\n')
        (root / "mine.py").write_text(JAMS_ALONE)
        second = answer("train", release(root / "rig"), "--model", f"{root}/mine.py:JamsAlone")
        (root / "train.json").write_text(json.dumps(second))
        release(write_slow(root / "slow", root / "rig"))
        yield root


def test_the_card_names_a_cause_of_the_test_split_alone(root):
    def said(model):
        return [limit for limit in model.card.limits if "only in the test" in limit]

    [limit] = said(model := regrasp.model("rig/1"))
    assert "Record snag in other groups" in limit
    assert model.causes == ("drop", "jam")
    assert limit in json.loads((root / "run.json").read_text())["limits"]
    assert limit in MlflowClient(Home.at().tracking_uri).get_model_version("rig", "1").description
    assert shell.regrasp("evaluate", "rig/1").text.count(limit) == 1
    answer("audit", "rig/1", "--out", root / "audit.html")
    assert limit in (root / "audit.html").read_text()
    assert not said(regrasp.model("rig/2"))
    folded = answer("evaluate", "rig/2", "--folds", 2)["warnings"]
    assert [note[:14] for note in folded if "in one fold alone" in note] == ["The cause snag"]


def test_scores_are_listed_apart_by_test_set_without_mlflow_or_torch(root):
    first, second = answer("models", "rig")["models"]
    assert (first["standing"], second["standing"]) == ("champion", "failed gates")
    assert first["scores"]["failures_by_cause"] == {"drop": 2, "jam": 1, "snag": 1}
    assert second["scores"]["overall"]["caught"]["value"] == 0.5
    assert first["scores"]["test_set"] != second["scores"]["test_set"]
    command = [sys.executable, "-X", "importtime", shell.EXECUTABLE, "models", "rig"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "cannot be compared. To score two models on the same episodes" in done.stdout
    assert not {"mlflow", "torch"} & {line.split()[-1] for line in done.stderr.splitlines()}
    assert "It has: rig" in answer("models", "rigg", status=2)["error"]


def test_two_models_are_compared_on_the_day_that_neither_learned_as_in_the_gate(root):
    found = answer("compare", "rig/1", "rig/2")
    assert logs_of(found) == of_days(4)
    assert reasons(found) == {"rig/1 learned from them.": 16, "rig/2 learned from them.": 4}
    assert (found["better"], found["figures"]["caught"]["verdict"]) == (None, "cannot tell")
    [differing] = found["disagreements"]
    assert [differing[key] for key in ("truth", "b", "better")] == ["drop", "(missed)", "a"]
    changes = found["changes"]
    assert {own["log"] for own in changes["data"]["splits"]} == of_days(3, 5)
    assert [own["key"] for own in changes["settings"]] == ["streams.table.exclude", "model.model"]
    assert "own model" in [own["key"] for own in changes["code"]]
    gate = json.loads((root / "train.json").read_text())["gates"][-1]
    assert gate["detail"].startswith("On 4 episodes: 1 missed")
    assert "Both are rig/1" in answer("compare", "rig/1", "rig/champion", status=2)["error"]


def test_a_copy_its_group_and_a_log_without_the_channels_are_left_out(root):
    found = answer("compare", "rig/2", "rig/1", "--on", "slow@1")
    assert logs_of(found) == set(map(run_name, NEW_RUNS))
    assert reasons(found) == {
        "rig/2 learned from the same recording, in a copy or cut at other times.": 1,
        "rig/2 learned from others of their group.": 2,
        "No import or review says whether they failed.": 1,
        "rig/1 cannot score them.": 1,
    }
    assert "run-122.csv has no table:speed" in found["left_out"][-1]["example"]
    caught = found["figures"]["caught"]
    assert (caught["a"]["value"], caught["b"]["value"], found["better"]) == (0, 1, "rig/1")
    assert caught["difference"]["resampled"] == "groups"


def test_a_release_at_another_rate_gives_the_alarms_of_predict_and_nothing_is_stored(root):
    before = [files_in(root / "home" / part) for part in ("mlflow/artifacts", "record")]
    scored = answer("evaluate", "rig/1", "--on", "slow@1")
    assert before == [files_in(root / "home" / part) for part in ("mlflow/artifacts", "record")]
    assert (scored["on"], scored["held_out_episodes"], scored["caught"]) == ("slow@1", 15, 1)
    assert scored["against_labels"]["forest"]
    assert scored["against_labels"]["episodes"] + sum(reasons(scored).values()) == 19
    delays_s, model = [], regrasp.model("rig/1")
    for label in regrasp.dataset("slow@1").labels.to_pylist():
        if (label["value"], label["source"]) == ("drop", "import"):
            alarm = model.predict(regrasp.read(root / "slow" / label["log"])).alarms[0]
            delays_s.append((alarm.time_ns - label["start_ns"]) / 1e9)
    delay_s = scored["against_labels"]["model"]["overall"]["delay_s"]
    assert (delay_s["cases"], delay_s["value"]) == (12, pytest.approx(np.median(delays_s)))


def test_trimmed_episodes_are_seen_and_without_an_unseen_one_nothing_is_scored(root):
    recipe = "--trim-start", 1, "--exclude", "group=shift-4"
    answer("dataset", "create", "trimmed", "rig@1", *recipe)
    error = answer("compare", "rig/1", "rig/2", "--on", "trimmed@1", status=1)["error"]
    assert error.startswith("There is no labelled episode that both")
    assert "4 episodes of trimmed@1: rig/2 learned from the same recording" in error


def test_a_model_of_format_1_meets_one_of_another_profile_on_both_releases(root):
    found = answer("compare", "cell/1", "rig/1")
    of_cell = regrasp.dataset("cell@2").episodes.to_pylist()
    held_out = {episode["log"] for episode in of_cell if episode["split"] == "test"}
    assert logs_of(found) == held_out | of_days(4, 5)
    assert {episode["release"] for episode in found["episodes"]} == {"cell@2", "rig@1"}
    assert found["figures"]["caught"]["a"]["value"] == 1


def test_deletions_erasures_and_altered_scores_show_in_the_list(root, tmp_path, monkeypatch):
    home = shutil.copytree(root / "home", tmp_path / "home")
    monkeypatch.setenv("REGRASP_HOME", str(home))
    MlflowClient(Home.at().tracking_uri).delete_model_version("rig", "2")
    answer("erase", run_name(RUNS[1]), "--reason", "a request")
    replace_in(next(home.glob("mlflow/artifacts/cell/*/*/evaluation.json")), "1.0", "0.9")
    listed = answer("models")
    assert [(model["standing"], model["is_of_erased_data"]) for model in listed["models"]] == [
        ("champion", False),
        ("champion", True),
        ("deleted in MLflow", True),
    ]
    assert listed["models"][0]["scores"] is None
    assert "regrasp verify cell/1" in listed["warnings"][0]
