"""The example's six files in the `plugins` folder of a home that `--home` names."""

import hashlib
import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

import regrasp
from regrasp.storage.home import Home
from regrasp_jobs.instance import open_instance
from tests import shell
from tests.plugins.press import (
    FILES,
    SOURCE,
    copy_plugins,
    delta_rows,
    edit,
    origins,
    write_samples,
)
from tests.shell import answer

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    root = tmp_path_factory.mktemp("first")
    logs, home = write_samples(root / "press"), copy_plugins(root / "home")
    return root, answer("run", logs, "--home", home)


@pytest.fixture
def home(first_run, tmp_path):
    """A copy of the home that made `press@1` and `press/1`, beside a copy of its logs."""
    root = shutil.copytree(first_run[0], tmp_path, dirs_exist_ok=True)
    return root / "home"


def release_again(home):
    return answer("run", home.with_name("press"), "--home", home, "--until", "release")


def logs_redone(home):
    """By asset, as Dagster shows the last run. The scan always runs."""
    with open_instance(Home.at(home)) as instance:
        events = instance.all_logs(instance.get_runs(limit=1)[0].run_id)
    made = filter(None, (event.asset_materialization for event in events))
    done = {event.asset_key.path[-1]: event.metadata.get("logs done") for event in made}
    return {
        name: count.value
        for name, count in done.items()
        if count and count.value and name != "logs"
    }


def values_of(data, kind):
    labels = (label for label in data.labels.to_pylist() if label["kind"] == kind)
    return Counter((label["value"], label["source"]) for label in labels)


def test_each_of_the_six_takes_effect(first_run):
    root, run = first_run
    data = regrasp.dataset(run["release"], root / "home")
    assert data.episodes["log"][0].as_py() == "stroke-00.jsonl"
    [status] = answer("status", "--home", root / "home")["profiles"]
    reasons = {row["log"]: row["reason"].split()[0] for row in status["quarantined"]}
    assert reasons == {"stroke-25.jsonl": "overload", "stroke-26.jsonl": "expectation:"}
    assert values_of(data, "failure") == {
        ("none", "rule"): 13,
        ("tilted_bearing", "rule"): 6,
        ("cracked_housing", "rule"): 6,
    }
    assert values_of(data, "fit") == {("firm", "rule"): 18, ("loose", "rule"): 7}
    assert [row["name"] for row in run["compared"]] == ["plugins/model.py:Envelope"]


def test_the_manifest_and_the_trace_give_each_files_hash(first_run):
    home = first_run[0] / "home"
    expected = {
        key: (f"plugins/{file}", hashlib.sha256((SOURCE / file).read_bytes()).hexdigest())
        for key, file in FILES.items()
    }
    trace = answer("trace", "press/1", "--home", home)
    assert expected.pop(("models", "Envelope"))[1] in json.dumps(trace)
    assert origins(trace["plugins"]) == expected
    assert origins(answer("dataset", "show", "press@1", "--home", home)["plugins"]) == expected
    [manifest] = home.glob("profiles/press/releases/*.json")
    shown = shell.regrasp("dataset", "show", "press@1", "--home", home).text
    for _, sha256 in expected.values():
        assert sha256 in manifest.read_text()
        assert sha256[:12] in shown


def test_the_release_has_the_tables_rows_less_the_quarantined_and_delta_has_all(first_run):
    home = first_run[0] / "home"
    data, in_delta = regrasp.dataset("press@1", home), delta_rows(home, "strokes")
    released = data.table("strokes").to_pylist()
    assert {row["episode_id"] for row in released} == set(data.episodes["episode_id"].to_pylist())
    assert len(in_delta) == 27
    assert all(row in in_delta for row in released)


def test_an_edit_redoes_only_what_it_touches_and_a_new_column_reaches_delta(home):
    edit(home / "plugins/step.py", '"work_j"', '"energy_j"')
    assert release_again(home)["release"] == "press@2"
    assert logs_redone(home) == {"strokes": 27}
    assert "energy_j" in delta_rows(home, "strokes")[0]
    assert "energy_j" in regrasp.dataset("press@2", home).table("strokes").column_names
    assert "work_j" in regrasp.dataset("press@1", home).table("strokes").column_names

    edit(home / "plugins/rule.py", '"tilted_bearing"', '"skewed_bearing"')
    assert release_again(home)["logs"] == {"new": 0, "cached": 27, "refused": 0}
    assert logs_redone(home) == {"rule_labels": 27, "findings": 27}


def test_a_changed_setting_redoes_only_its_step(home):
    edit(home.with_name("press") / "regrasp.toml", "min_peak_kn = 5.0", "Min-Peak-kN = 1")
    pin = release_again(home)["release"]
    assert logs_redone(home) == {"strokes": 27}
    assert values_of(regrasp.dataset(pin, home), "fit") == {("firm", "rule"): 25}


def test_a_person_overrules_the_steps_label(home):
    (home.with_name("press") / "labels.csv").write_text("log,kind,value\nstroke-24,fit,firm\n")
    data = regrasp.dataset(release_again(home)["release"], home)
    assert values_of(data, "fit") == {
        ("firm", "rule"): 18,
        ("loose", "rule"): 6,
        ("firm", "import"): 1,
    }


def test_without_the_plugin_its_release_opens_and_an_erasure_reaches_its_rows(home):
    before = regrasp.dataset("press@1", home).table("strokes")
    (home / "plugins/step.py").unlink()
    logs = home.with_name("press")
    assert "remove the section" in answer("run", logs, "--home", home, status=2)["error"]
    (logs / "regrasp.toml").write_text("")
    with pytest.warns(UserWarning, match="The step strokes is no longer registered"):
        later = regrasp.dataset(release_again(home)["release"], home)
    assert (values_of(later, "fit"), delta_rows(home, "strokes")) == ({}, [])

    shutil.rmtree(home / "plugins")
    answer("gc", "--home", home)
    assert answer("verify", "press/1", "--home", home)["ok"]
    assert regrasp.dataset("press@1", home).table("strokes") == before

    log_id = hashlib.sha256((logs / "stroke-03.jsonl").read_bytes()).hexdigest()

    def holds_the_log():
        files = filter(Path.is_file, home.glob("profiles/press/lake/strokes/*"))
        return any(log_id.encode() in file.read_bytes() for file in files)

    assert holds_the_log()
    answer("erase", logs / "stroke-03.jsonl", "--reason", "a request", "--home", home)
    rest = regrasp.dataset("press@1", home, without_erased=True).table("strokes")
    assert set(before["log_id"].to_pylist()) - set(rest["log_id"].to_pylist()) == {log_id}
    assert not holds_the_log()
    assert answer("verify", "press@1", "--home", home)["ok"]

    (logs / "stroke-04.jsonl").write_text("")
    [problem] = answer("verify", "press@2", "--home", home, status=1)["problems"]
    assert 'its format "press"' in problem["message"]
