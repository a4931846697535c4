import os
import re
import time

import numpy as np
import pytest
from deltalake import DeltaTable

import regrasp
from regrasp.releases import statistics
from tests.audit.history import ADDED, contents, episodes_by_log, files_in, flip_byte, replace_in
from tests.cell import DAY_S, run_name
from tests.releases.outsider import as_regrasp_reads, read_pin, vacuum
from tests.shell import answer

pytestmark = pytest.mark.slow

AGE_S = 90 * DAY_S


def age(home):
    """Make each file, and each time that a Delta log holds, 90 days older."""
    for commit in home.glob("profiles/*/lake/*/_delta_log/*.json"):
        milliseconds = re.compile(r'(?<=":)1\d{12}\b')
        commit.write_text(
            milliseconds.sub(lambda ms: str(int(ms[0]) - AGE_S * 1000), commit.read_text())
        )
    for path in home.rglob("*"):
        os.utime(path, (time.time() - AGE_S,) * 2)


def test_a_pin_outlives_new_logs_labels_settings_and_columns(history):
    assert contents("cell@1") == history.first_contents
    old, new = regrasp.dataset("cell@1"), regrasp.dataset("cell@2")
    assert set(old.channels) ^ set(new.channels) == {"table:speed", "table:current"}


def test_a_pin_outlives_90_days_a_run_clean_up_and_its_raw_logs(history):
    age(history.home)
    (history.cell / run_name(ADDED)).unlink()
    assert history.release()["release"] == "cell@3"
    table = DeltaTable(history.folder / "lake/signals")
    table.create_checkpoint()
    table.cleanup_metadata()
    assert (history.folder / f"lake/signals/_delta_log/{0:020}.json").exists()
    assert vacuum(history.home) == []
    assert answer("gc")["bytes"]
    history.cell.rename(history.root / "elsewhere")
    assert contents("cell@1") == history.first_contents
    assert read_pin(history.folder / "lake", "cell@1") == as_regrasp_reads("cell@1")
    assert run_name(ADDED) in episodes_by_log(regrasp.dataset("cell@2"))
    assert answer("verify", "cell@2")["ok"]


def test_gc_frees_what_its_dry_run_said_and_nothing_that_is_needed(history):
    draft = history.folder / "lake/samples/.draft-of-a-killed-worker"
    draft.write_bytes(b"half a file")
    before = files_in(history.home)
    dry = answer("gc", "--dry-run")
    assert files_in(history.home) == before
    assert answer("gc") == dry | {"dry_run": False}
    freed = before.keys() - files_in(history.home).keys()
    assert {str(history.home / each) for each in freed} == set(dry["files"])
    assert dry["bytes"] == sum(len(before[each]) for each in freed)
    assert str(draft) in dry["files"]
    assert any("/lake/labels/" in each for each in freed), "the superseded labels"
    assert all(answer("verify", pin)["ok"] for pin in ("cell@1", "cell@2", "twin@1"))
    for table in (history.folder / "lake").iterdir():
        assert all(map(os.path.exists, DeltaTable(table).file_uris()))
    assert answer("gc")["bytes"] == 0


def test_gc_goes_by_no_manifest_that_was_changed(history):
    manifest = history.folder / "releases/1.json"
    replace_in(manifest, '"labels": ["', '"labels": ["0')
    before = files_in(history.home)
    assert str(manifest) in answer("gc", status=1)["error"]
    assert files_in(history.home) == before


def test_the_number_of_a_lost_manifest_is_not_given_again(history):
    answer("dataset", "create", "some", "cell@1", "--where", "cause=jam")
    (history.home / "profiles/some/releases/1.json").unlink()
    assert answer("dataset", "create", "some", "cell@2")["release"] == "some@2"
    assert answer("verify", "some@1", status=1)["problems"][0]["state"] == "missing"


def test_a_damaged_file_is_named_and_never_passes_for_data(history):
    log_id = episodes_by_log(regrasp.dataset("twin@1"))[run_name(42)]["log_id"]
    [file] = (history.home / "profiles/twin/lake/signals").glob(f"{log_id[:8]}*")
    flip_byte(file, file.stat().st_size // 3)
    with pytest.raises(regrasp.RegraspError, match=file.name):
        regrasp.dataset("twin@1").signals()


def test_statistics_are_those_of_the_training_rows_alone(history):
    episodes = regrasp.dataset("cell@2").episodes.to_pylist()
    training = [each["log"] for each in episodes if each["split"] == "train"]
    force_n = np.concatenate(
        [np.loadtxt(history.cell / log, delimiter=",", skiprows=1, usecols=1) for log in training]
    )
    channels = answer("dataset", "stats", "cell@2")["channels"]
    [found] = [each for each in channels if each["channel"] == "table:force_z"]
    assert 0 < len(training) < len(episodes)
    assert [found[name] for name in ("count", "mean", "std", "max", "q50")] == pytest.approx(
        [len(force_n), force_n.mean(), force_n.std(), force_n.max(), np.median(force_n)], rel=1e-5
    )


def test_statistics_pass_over_nan_and_keep_exact_moments_once_they_sample(monkeypatch):
    monkeypatch.setattr(statistics, "MOST_VALUES_FOR_QUANTILES", 6000)
    values = np.random.default_rng(0).normal(1000, 1, (20_000, 3)).astype(np.float32)
    values[::3, 1] = values[:, 2] = np.nan
    _, gappy, empty = statistics.statistics_of("abc", np.array_split(values, 7)).to_pylist()
    present = values[:, 1][~np.isnan(values[:, 1])].astype(np.float64)
    assert (gappy["mean"], gappy["std"]) == pytest.approx((present.mean(), present.std()))
    assert gappy["q90"] == pytest.approx(np.quantile(present, 0.9), abs=0.15)
    assert empty["count"] == 0
    assert np.isnan(empty["mean"])
