"""Embeddings in releases: their lineage, digest, queries, merges, loss and erasure."""

import hashlib
import shutil

import numpy as np
import pytest
from deltalake import DeltaTable

import regrasp
from regrasp.check.steps import named_findings
from regrasp.embed.backbone import Backbone
from regrasp.storage.embeddings import read_embeddings
from regrasp.storage.home import Home
from regrasp.storage.release import find_release
from tests.embed.scenes import run_until, write_log, write_profile
from tests.engine.driving import work_in_this_process
from tests.shell import answer

pytestmark = pytest.mark.slow


@pytest.fixture
def home(tmp_path, monkeypatch, weights):
    work_in_this_process(monkeypatch)
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "home"))
    home = Home.at(tmp_path / "home")
    for number in range(2):
        write_log(tmp_path / "logs", number)
    write_profile(home.folder("cell"), tmp_path / "logs", weights)
    run_until(home.folder("cell"), "release")
    return home


def embedding_files(home):
    return sorted((home.folder("cell").lake / "embeddings").glob("*.parquet"))


def test_they_are_read_by_sql_and_by_delta_and_leave_with_their_log(home, weights):
    release = find_release(home, "cell@1")
    sha256 = hashlib.sha256((weights / "model.safetensors").read_bytes()).hexdigest()
    [shown] = answer("dataset", "show", "cell@1")["embeddings"]
    assert (shown["weights_sha256"], shown["logs"], shown["frames"]) == (sha256, 2, 4)

    [first, _] = sorted(release.part("logs").to_pylist(), key=lambda log: log["log"])
    stored = read_embeddings(release.folder.lake, release.files[first["log_id"]], "/camera")
    sql = "SELECT * FROM embedded_frames WHERE log = 'run-0.mcap' ORDER BY time_ns"
    frames = regrasp.query(sql, "cell@1")
    assert np.array_equal(frames["vector"].to_pylist(), stored.vectors)
    assert np.array_equal(frames["regions"].to_pylist(), stored.regions.reshape(2, -1))
    assert len(DeltaTable(release.folder.lake / "embeddings").file_uris()) == 2

    answer("erase", "run-0.mcap", "--reason", "request 17")
    for table in "embeddings", "camera_views":
        [left] = (release.folder.lake / table).glob("*.parquet")
        assert not left.name.startswith(first["log_id"][:24])
    assert not answer("verify", "cell@1")["problems"]


def test_another_machine_makes_lost_ones_again_under_the_same_digest(home, monkeypatch):
    digest, lost = find_release(home, "cell@1").digest, embedding_files(home)
    lost[0].write_bytes(lost[0].read_bytes()[:-1] + b"0")
    [problem] = answer("verify", "cell@1", status=1)["problems"]
    assert problem["path"] == str(lost[0])

    exact = Backbone.embed
    monkeypatch.setattr(Backbone, "embed", lambda *given: [x * 1.002 for x in exact(*given)])
    for path in lost:
        path.unlink()
    with pytest.warns(UserWarning):  # noqa: PT030
        run_until(home.folder("cell"), "release")
    assert set(embedding_files(home)).isdisjoint(lost)
    newest = find_release(home, "cell")
    assert (newest.pin, newest.digest) == ("cell@1", digest)
    assert not answer("verify", "cell@1")["problems"]


def test_other_weights_show_in_a_diff_and_are_not_merged(home, tmp_path, other_weights):
    write_profile(home.folder("cell"), tmp_path / "logs", other_weights)
    run_until(home.folder("cell"), "release")
    changes = answer("dataset", "diff", "cell@1", "cell@2")["data"]
    assert {change["what"] for change in changes} == {"embeddings"}
    assert changes[0]["why"].startswith("The weights were resnet18")
    answer("gc")
    assert len(embedding_files(home)) == 4, "each release keeps its own"

    write_log(tmp_path / "more", 5)
    write_profile(home.folder("other"), tmp_path / "more", other_weights)
    run_until(home.folder("other"), "release")
    refusal = answer("dataset", "create", "both", "cell@1", "other@1", status=2)["error"]
    assert "embeddings of different weights" in refusal
    [compared] = answer("dataset", "compare", "cell@1", "other@1")["cameras"]
    assert compared["verdict"] == "has no embeddings of the same weights"

    shutil.move(other_weights, tmp_path / "away")
    try:
        with pytest.warns(UserWarning, match="No camera of 1 log is embedded"):
            run_until(home.folder("other"), "release")
    finally:
        shutil.move(tmp_path / "away", other_weights)
    with pytest.warns(UserWarning, match="Only 2 of 3 logs have embeddings of /camera"):
        answer("dataset", "create", "both", "cell@1", "other@2")


def test_a_new_scene_is_a_finding_on_its_first_log(tmp_path, monkeypatch, weights):
    work_in_this_process(monkeypatch)
    folder = Home.at(tmp_path / "home").folder("cell")
    for number in range(8):
        write_log(tmp_path / "logs", number, scene=int(number >= 5))
    write_profile(folder, tmp_path / "logs", weights, "rate_hz = 1")
    results, _ = run_until(folder, "quality")
    [found] = (row for row in named_findings(results) if row["kind"] == "camera_drift")
    assert (found["log"], found["stream"]) == ("run-5.mcap", "/camera")
