import json
import tarfile

import pytest
from deltalake import DeltaTable

import regrasp
from regrasp.align.grid import hold_signals
from regrasp.core.signals import to_wide
from regrasp.profile.load import set_key
from regrasp.storage import record
from regrasp.storage.home import Home
from regrasp.storage.stored import FORMAT_VERSION
from regrasp_runtime import Runtime
from tests.audit.history import files_in
from tests.cell import run_name, write_cell
from tests.models.examples import messages_of
from tests.promises import stored_pack
from tests.promises.stored_home import HOMES, facts
from tests.releases.outsider import as_regrasp_reads, read_pin, rows_of, vacuum, versions_of
from tests.shell import answer

pytestmark = pytest.mark.slow


def unpack(version, root, monkeypatch):
    with tarfile.open(HOMES / f"format-{version}.tar.xz") as archive:
        archive.extractall(root)
    monkeypatch.setenv("REGRASP_HOME", str(root / "home"))
    return root / "home/profiles/cell/state"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_home_of_each_format_opens_whole_verifies_and_takes_a_run(version, tmp_path, monkeypatch):
    from mlflow import MlflowClient

    unpack(version, tmp_path, monkeypatch)
    assert facts(tmp_path) == json.loads((tmp_path / "facts.json").read_text())
    assert answer("verify", "cell/1")["ok"]
    assert_the_model_works_everywhere(tmp_path)
    again = answer("run", tmp_path / "cell", "--until", "release")
    assert (again["episodes"], again["logs"]["refused"]) == (23, 0)
    assert again["logs"]["cached"] == 23 or version > 1
    assert answer("verify", again["release"])["ok"]
    assert facts(tmp_path) == json.loads((tmp_path / "facts.json").read_text())
    answer("dataset", "create", "of-old", "jams@1")
    lake = tmp_path / "home/profiles/cell/lake"
    for pin in "cell@1", "cell@2", "jams@1", "of-old@1", again["release"]:
        assert answer("verify", pin)["delta_versions"]
        assert read_pin(lake, pin) == as_regrasp_reads(pin)
    assert set(rows_of(lake / "model_episodes")["model"].to_pylist()) == {"cell/1"}
    answer("approve", "cell/1", "--by", "x", "--reason", "so that MLflow is brought up to date")
    client = MlflowClient(Home.at().tracking_uri)
    tags = client.get_run(client.get_model_version("cell", "1").run_id).data.tags
    assert int(tags["delta_version.signals"]) == versions_of(lake, "cell@2")["signals"]
    samples = DeltaTable(lake / "samples")
    assert samples.schema().fields[0].metadata["comment"]
    assert (samples.file_uris(file_pruning_predicate="log_id = ''"), vacuum(tmp_path / "home")) == (
        [],
        [],
    )


def test_receipts_of_format_1_are_read_in_place_and_migrated_by_the_first_writer(
    tmp_path, monkeypatch
):
    state = unpack(1, tmp_path, monkeypatch)
    before = sorted(state.rglob("*"))
    [status] = answer("status")["profiles"]
    assert (status["logs"], status["episodes"], status["release"]) == (23, 23, "cell@2")
    assert sorted(state.rglob("*")) == before
    assert "no Delta versions" in answer("verify", "cell@2")["not_checked"][0]
    answer("gc")
    assert answer("verify", "jams@1")["delta_versions"]
    assert {path.name for path in state.iterdir()} == {"receipts.sqlite", "splits.json"}
    assert answer("status")["profiles"] == [status]
    assert answer("verify", "cell@2")["ok"]
    assert answer("fleet", "cell")["page"]


def test_a_result_of_format_1_is_not_kept_if_the_log_is_read_otherwise_today(tmp_path, monkeypatch):
    profile = unpack(1, tmp_path, monkeypatch).with_name("regrasp.toml")
    profile.write_text(set_key(profile.read_text(), "logs", "text", ["speed"]))
    assert answer("run", tmp_path / "cell", "--until", "ingest")["logs"]["new"] == 23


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
    assert [alarm.time_ns for alarm in alarms + runtime.finish()] == [
        alarm.time_ns for alarm in expected.alarms
    ]
    assert answer("approve", "cell/1", "--by", "x")["gates"][0]["name"] == "better than chance"


def test_a_log_of_format_1_whose_stored_file_is_gone_is_decoded_again(tmp_path, monkeypatch):
    state = unpack(1, tmp_path, monkeypatch)
    next(state.with_name("lake").glob("samples/*.parquet")).unlink()
    done = answer("run", tmp_path / "cell", "--until", "ingest")
    assert done["logs"] == {"new": 1, "cached": 22, "refused": 0}


def test_a_model_of_format_1_is_packed_without_its_paths_or_its_reviewers_name(
    tmp_path, monkeypatch
):
    unpack(1, tmp_path, monkeypatch)
    entries = record.entries(Home.at())
    approval = next(entry for entry in entries if entry.kind == "approval")
    earlier, across_a_gap = (record.head_at(Home.at(), at).sha256 for at in (approval, entries[-1]))
    expected = answer("predict", "cell/1", tmp_path / "cell" / run_name(7))["logs"]
    head = answer("pack", "cell/1", pack := tmp_path / "pack")["head"]["sha256"]
    assert not any(b"/stored-" in data for data in files_in(pack).values())
    shown = [json.loads(path.read_text())["content"] for path in pack.glob("record/0*.json")]
    assert {entry["kind"] for entry in shown} >= {"release", "model", "approval"}
    assert not [entry for entry in shown if entry["kind"] == "review"]
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "theirs"))
    for published in earlier, head:
        checked = answer("verify", pack, "--logs", tmp_path / "cell", "--head", published)
        assert any("model.json" in gap for gap in checked["not_checked"]) == (published == earlier)
    [problem] = answer("verify", pack, "--head", across_a_gap, status=1)["problems"]
    assert "does not vouch" in problem["message"]
    model = answer("unpack", pack)["model"]
    assert answer("predict", model, tmp_path / "cell" / run_name(7))["logs"] == expected


@pytest.mark.parametrize("version", range(2, FORMAT_VERSION + 1))
def test_a_pack_of_each_format_opens_verifies_and_is_unpacked(version, tmp_path):
    with tarfile.open(HOMES / f"pack-{version}.tar.xz") as archive:
        archive.extractall(tmp_path)
    write_cell(tmp_path / "cell", stored_pack.RUNS)
    kept = json.loads((tmp_path / "facts.json").read_text())
    assert stored_pack.facts(tmp_path) == kept["facts"]
    assert answer("verify", tmp_path / "pack", "--head", kept["head"])["ok"]
    unpacked = answer("unpack", tmp_path / "pack", "--home", tmp_path / "home")
    assert (unpacked["model"], unpacked["digest"]) == ("cell/1", kept["facts"]["digest"])
