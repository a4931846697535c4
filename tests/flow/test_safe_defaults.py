"""What must not leak or be lost when logs are saved again, go missing or come from elsewhere."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import regrasp
from regrasp.audit import erase as erasing
from regrasp.evaluation.seen import Recordings, seen_in
from regrasp.flow.profiles import folder_for, set_up_profile
from regrasp.profile.load import load_profile
from regrasp.storage.home import Home
from regrasp.storage.release import open_release
from regrasp.storage.tombstones import tombstones
from tests.cell import add_labels, run_name, start_s, write_cell, write_run
from tests.shell import answer

pytestmark = pytest.mark.slow

STRICT = '\n[privacy]\nlevel = "strict"\n'


def release(cell, *options, status=0):
    return answer("run", cell, "--until", "release", *options, status=status)


def splits_of(pin):
    return {each["log"]: each["split"] for each in regrasp.dataset(pin).episodes.to_pylist()}


def save_with_crlf(source, target):
    target.write_bytes(source.read_bytes().replace(b"\n", b"\r\n"))


def test_logs_saved_again_keep_their_splits_and_a_merge_holds_each_recording_once(tmp_path):
    home = "--home", tmp_path / "home"
    logs = write_cell(tmp_path / "cell", 12)
    (logs / "labels.csv").unlink()
    (logs / "regrasp.toml").write_text('[split]\nby = "log"\n')
    release(logs, *home)
    for log in logs.glob("run-*"):
        save_with_crlf(log, log)
    (logs / "regrasp.toml").write_text('[split]\nby = "log"\ntest = 0.5\n')
    assert release(logs, *home)["release"] == "cell@2"
    release(logs, "--name", "other", *home)
    answer("dataset", "create", "both", "cell@1", "other@1", *home)
    first, again, other, both = (
        {row["log"]: row["split"] for row in regrasp.dataset(pin, home[1]).episodes.to_pylist()}
        for pin in ("cell@1", "cell@2", "other@1", "both@1")
    )
    assert first == again == both != other
    assert len(answer("erase", run_name(0), "--dry-run", *home)["logs"]) == 2, "of one recording"
    assert len(regrasp.dataset("both@1", home[1]).episodes) == 12

    new, old = (open_release(Home.at(home[1]), pin) for pin in ("other@1", "cell@1"))
    seen = seen_in(new, old, Recordings([new, old]))
    episodes = new.part("episodes").to_pylist()
    assert all((row["episode_id"] in seen) == (first[row["log"]] != "test") for row in episodes)


def test_a_release_that_failed_its_checks_opens_and_exports_only_when_asked(cell, tmp_path):
    add_labels(cell, f"{run_name(0)},,,split,train", f"{run_name(6)},,,split,test")
    release(cell, status=1)
    with pytest.raises(regrasp.RegraspError, match=r"(?s)cell@2 failed.*leakage.*use cell@1"):
        regrasp.dataset("cell")
    export = "dataset", "export", "cell@2", tmp_path / "out"
    assert "failed its checks" in answer(*export, status=1)["error"]
    assert not (tmp_path / "out").exists()
    assert answer(*export, "--despite-failed-checks")["failed_checks"]
    assert not answer("dataset", "create", "mended", "cell@2")["failed_checks"]
    mended = splits_of("mended@1")
    assert (mended.get(run_name(0)), mended.get(run_name(6))) in [("train", None), (None, "test")]


def test_a_half_mounted_share_makes_no_release_and_costs_nothing_once_it_is_back(cell, tmp_path):
    away = tmp_path / "away"
    away.mkdir()
    for name in ["labels.csv", *map(run_name, range(7))]:
        shutil.move(cell / name, away)
    for _ in range(2):
        error = release(cell, status=1)["error"]
        assert all(part in error for part in ("7 of 12 logs", run_name(0), "--accept-missing"))
    shutil.copytree(away, cell, dirs_exist_ok=True)
    back = release(cell)
    assert (back["release"], back["logs"]["new"]) == ("cell@1", 0)


@pytest.mark.parametrize(
    ("emptied", "said"), [([], "now have none"), (list(map(run_name, range(5))), "now refused")]
)
def test_lost_labels_or_emptied_logs_wait_for_a_person(cell, emptied, said):
    for name in emptied:
        (cell / name).write_text("time,force_z\n")
    if not emptied:
        (cell / "labels.csv").unlink()
    assert said in release(cell, status=1)["error"]
    accepted = release(cell, "--accept-missing")
    assert accepted["release"] == "cell@2"
    assert any(said in each for each in accepted["warnings"])


def test_losses_of_several_kinds_and_runs_add_up(cell):
    for index in 0, 1:
        (cell / run_name(index)).unlink()
    answer("run", cell, "--until", "ingest")
    (cell / run_name(2)).write_text("time,force_z\n")
    rows = (cell / run_name(3)).read_text().splitlines()
    (cell / run_name(3)).write_text("\n".join([*rows[:40], ""]))
    error = release(cell, status=1)["error"]
    assert "4 of 12 logs of cell@1 are gone or now refused or cut short" in error


def test_lost_failures_wait_for_a_person_though_other_labels_are_left(cell):
    rows = (cell / "labels.csv").read_text().splitlines()
    (cell / "labels.csv").write_text("\n".join(row for row in rows if ",failure," not in row))
    (cell / "regrasp.toml").write_text('labels.rename = { stuck = "jam" }')
    assert "6 of 6 logs that had `failure` labels" in release(cell, status=1)["error"]


def test_a_first_trial_keeps_the_privacy_of_the_profile_beside_the_logs(tmp_path):
    logs, folder = write_cell(tmp_path / "cell", 1), Home.at(tmp_path / "home").folder("cell")
    (logs / "regrasp.toml").write_text(STRICT)
    (trial := tmp_path / "trial.toml").write_text("[model]\nseed = 7\n")
    tried = load_profile(set_up_profile(folder, logs, trial, is_trial=True)[0].profile_file)
    assert (tried.model.seed, tried.privacy.level) == (7, "strict")
    assert folder.profile_file.read_text().count("seed") == 0


@pytest.mark.parametrize("is_trial", [False, True])
def test_another_profile_loosens_no_privacy_of_which_it_says_nothing(tmp_path, is_trial):
    logs, folder = write_cell(tmp_path / "cell", 1), Home.at(tmp_path / "home").folder("cell")
    given = tmp_path / "given.toml"

    def privacy_with(settings):
        given.write_text(f"[privacy]\n{settings}")
        used, _ = set_up_profile(folder, logs, given, is_trial=is_trial)
        return load_profile(used.profile_file).privacy

    site = privacy_with(
        'level = "strict"\npeople = "silhouettes"\nnames = ["crew"]\nzones.cam = [[0, 0, 1, 0.5]]'
    )
    assert privacy_with('words = ["acme"]') == site.model_copy(update={"words": ("acme",)})
    loosened = privacy_with('level = "standard"\nnames = []')
    assert (loosened.level, loosened.names, loosened.zones) == ("standard", (), site.zones)


def test_a_view_overwrites_only_an_earlier_view(cell, tmp_path):
    (theirs := tmp_path / "theirs.rrd").write_text("theirs")
    for path in theirs, cell / run_name(5):
        before = path.read_bytes()
        answer("view", run_name(0), "--out", path, status=2)
        assert path.read_bytes() == before
    for index in 0, 1:
        answer("view", run_name(index), "--out", tmp_path / "own.rrd")


def test_a_trial_leaves_the_profile_and_its_privacy_in_force(cell, tmp_path):
    own, trial = tmp_path / "home/profiles/cell/regrasp.toml", tmp_path / "trial.toml"
    own.write_text(own.read_text().partition("[privacy]")[0] + STRICT)
    trial.write_text("[[checks.ranges]]\nchannel = 'force_z'\nmax = 10\n")
    findings = answer("check", cell, "--profile", trial, status=1)["findings"]
    assert "out_of_range" in {each["kind"] for each in findings}
    assert own.read_text().endswith(STRICT)
    on_trial, [notice] = set_up_profile(Home.at().folder("cell"), cell, trial)
    assert load_profile(on_trial.profile_file).privacy.level == "strict"
    assert "this command alone" in notice
    assert release(cell)["quarantined"] == 0


def test_a_profile_beside_the_logs_replaces_a_draft_or_a_copy_but_never_an_edit(tmp_path):
    logs, folder = write_cell(tmp_path / "cell", 2), Home.at(tmp_path / "home").folder("cell")
    set_up_profile(folder, logs)
    for seed in 1, 2:
        (logs / "regrasp.toml").write_text(f"[model]\nseed = {seed}\n")
        assert set_up_profile(folder, logs) == (folder, [])
        assert load_profile(folder.profile_file).model.seed == seed
    edited = folder.profile_file.read_text() + STRICT
    folder.profile_file.write_text(edited)
    assert set_up_profile(folder, logs)[0] != folder
    assert folder.profile_file.read_text() == edited


def test_other_logs_in_a_folder_of_the_same_name_get_a_profile_of_their_own(cell, tmp_path):
    home, other = Home.at(), tmp_path / "siteB/cell"
    other.mkdir(parents=True)
    for index in range(3):
        write_run(other, 50 + index)
        (other / run_name(50 + index)).rename(other / run_name(index))
    assert folder_for(home, cell, None).name == "cell", "whose logs were moved here"
    assert folder_for(home, other, None).name == "siteB-cell"
    for index in range(3):
        (other / run_name(index)).rename(other / run_name(50 + index))
    shutil.copy(cell / run_name(11), other)
    assert folder_for(home, other, None).name == "siteB-cell", "though one log is in both"
    for index in range(30):
        write_run(other, index + 4)
    assert folder_for(home, other, None).name == "siteB-cell", "though it has most of cell's too"
    for log in cell.glob("run-*"):
        save_with_crlf(log, log)
    assert folder_for(home, cell, None).name == "cell", "whose logs were moved and saved anew"
    names = []
    for name in "把持", "溶接", "++", "--", "把持":
        logs = write_cell(tmp_path / name, 1)
        names.append(set_up_profile(folder_for(home, logs, None), logs)[0].name)
    assert names[:2] == ["把持", "溶接"]
    assert len(set(names)) == 4


def test_an_erased_recording_goes_with_its_copies_and_comes_back_in_no_form(cell, tmp_path):
    save_with_crlf(cell / run_name(0), cell / "twin.csv")
    release(cell)
    viewed = answer("view", run_name(0), "--out", tmp_path / "seen.rrd")["path"]
    answer("view", run_name(1), "--out", tmp_path / "other.rrd")
    opened = regrasp.dataset("cell@1")
    erased_episode = opened.episodes["episode_id"][0].as_py()
    opened.log(erased_episode)
    erased = answer("erase", cell / run_name(0), "--reason", "request 17")
    assert {each["log"] for each in erased["logs"]} == {run_name(0), "twin.csv"}
    assert str(cell / "twin.csv") in erased["raw_files"]
    assert erased["exports"] == [viewed]
    for read in opened.signals, lambda: opened.log(erased_episode):
        with pytest.raises(regrasp.RegraspError, match=r"(?s)erased after it was opened.*17"):
            read()

    header, *rows = (cell / run_name(0)).read_text().splitlines()
    (cell / "cut.csv").write_text("\n".join([header, *rows[20:120]]).replace(",", ";"))
    again = release(cell)
    assert {each["name"] for each in again["refused"]} == {run_name(0), "twin.csv", "cut.csv"}
    assert all("erased" in each["reason"] for each in again["refused"])
    shown = answer("dataset", "show", again["release"])
    assert (shown["episodes"], shown["excluded"]) == (11, [])


def test_a_killed_erasure_finishes_with_a_copy_that_no_release_held(cell):
    save_with_crlf(cell / run_name(0), cell / "twin.csv")
    header, *rows = (cell / run_name(0)).read_text().splitlines()
    others = np.random.default_rng(99).normal([5, 20, 0], [0.1, 0.3, 0.005], (80, 3))
    later = [f"{start_s(0) + 8 + n / 20},{x},{y},{z}" for n, (x, y, z) in enumerate(others)]
    (cell / "overlap.csv").write_text("\n".join([header, *rows[80:], *later]))
    assert release(cell)["quarantined"] == 1
    home = Home.at()
    with (
        closing(sqlite3.connect(home.folder("cell").state / "receipts.sqlite")) as receipts,
        receipts,
    ):
        receipts.execute("DELETE FROM records WHERE output = 'signatures'")  # As in format 1.

    def killed(profiles):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        erasing.erase(home, run_name(0), "request 17", killed, several=False, dry_run=False)
    erased = answer("erase", run_name(0))
    assert {each["log"] for each in erased["logs"]} == {run_name(0), "twin.csv"}
    assert [each.unfinished for each in tombstones(home).values()] == [None, None]
    assert [each["log"] for each in erased["alike"]] == ["overlap.csv"]
    (cell / "overlap.csv").write_text("\n".join([header, *rows[70:], *later]))
    assert "overlap.csv" not in splits_of(release(cell)["release"])
    findings = answer("check", cell, status=1)["findings"]
    assert [each["log"] for each in findings if each["kind"] == "erased_part"] == ["overlap.csv"]


def test_what_is_left_of_an_erased_log_of_two_files_is_not_taken_in(tmp_path, monkeypatch):
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "home"))
    logs = tmp_path / "cell"
    logs.mkdir()
    (logs / "regrasp.toml").write_text('[logs]\npattern = "{log}_{stream}.csv"\n')
    for run in 1, 2:
        for stream, slope in ("arm", run), ("hand", 10 * run):
            rows = (f"{step / 10},{step * slope}" for step in range(50))
            (logs / f"run{run}_{stream}.csv").write_text("\n".join(["time,position", *rows]))
    assert release(logs)["episodes"] == 2
    answer("erase", "run1", "--reason", "request 17")
    (logs / "run1_arm.csv").unlink()
    again = release(logs)
    assert again["episodes"] == 1
    assert "erased" in again["refused"][0]["reason"]
