import hashlib
import shutil

import pytest
from deltalake import DeltaTable

import regrasp
from tests.cell import add_labels, run_name, start_s, write_run
from tests.ingest.bags.writing import mcap_bytes, saved, series, wrenches
from tests.shell import answer

pytestmark = pytest.mark.slow


def release(cell, *options, status=0):
    return answer("run", cell, "--until", "release", *options, status=status)


def add_to_profile(cell, text):
    profile = cell.parent / "home/profiles/cell/regrasp.toml"
    profile.write_text(profile.read_text() + text)


def test_the_first_run_decodes_every_log(first):
    assert (first["release"], first["model"], first["episodes"]) == ("cell@1", None, 12)
    assert first["logs"] == {"new": 12, "cached": 0, "refused": 0}


def test_moved_logs_with_nothing_new_make_no_release(cell):
    again = release(cell)
    assert (again["release"], again["logs"]) == ("cell@1", {"new": 0, "cached": 12, "refused": 0})


def test_an_added_log_is_the_only_one_decoded_and_the_pin_stays_as_it_was(cell):
    before = regrasp.dataset("cell@1").signals()
    add_labels(cell, *write_run(cell, 12))
    second = release(cell)
    assert (second["release"], second["logs"]) == ("cell@2", {"new": 1, "cached": 12, "refused": 0})
    old, new = (regrasp.dataset(pin).episodes.to_pylist() for pin in ("cell@1", "cell@2"))
    assert new[:12] == old
    assert new[12]["log_id"] == hashlib.sha256((cell / run_name(12)).read_bytes()).hexdigest()
    assert regrasp.dataset("cell@1").signals().equals(before)


def test_an_edited_label_makes_a_release_and_decodes_nothing(cell, first):
    labels = cell / "labels.csv"
    labels.write_text(labels.read_text().replace(",jam", ",collision"))
    second = release(cell)
    assert (second["release"], second["logs"]["new"]) == ("cell@2", 0)
    assert second["digest"] != first["digest"]
    for pin, cause in [("cell@1", "jam"), ("cell@2", "collision")]:
        rows = regrasp.dataset(pin).labels.to_pylist()
        assert {row["value"] for row in rows if row["kind"] == "failure"} == {cause}


def test_the_digest_is_the_same_in_another_home_under_other_names(cell, first, tmp_path):
    (cell / run_name(0)).rename(cell / "renamed.csv")
    labels = cell / "labels.csv"
    labels.write_text(labels.read_text().replace(run_name(0), "renamed.csv"))
    elsewhere = release(cell, "--home", tmp_path / "other", "--name", "other")
    assert (elsewhere["logs"]["new"], elsewhere["digest"]) == (12, first["digest"])


def test_a_bad_file_is_refused_with_its_reason_and_a_copy_is_used_once(cell):
    (cell / "broken.mcap").write_bytes(b"\x89MCAP0\r\n" + b"\xff" * 50)
    shutil.copy(cell / run_name(3), cell / "upload-again.csv")
    second = release(cell)
    assert (second["release"], second["logs"]) == ("cell@1", {"new": 0, "cached": 13, "refused": 1})
    [status] = answer("status")["profiles"]
    assert [each["name"] for each in status["refused"]] == ["broken.mcap"]
    assert status["refused"][0]["reason"].startswith("declares a record of")
    findings = answer("check", cell, status=1)["findings"]
    found = {(each["log"], each["kind"]) for each in findings}
    assert {("broken.mcap", "unreadable"), (run_name(3), "duplicate_log")} <= found


def test_a_removed_log_leaves_the_delta_tables_and_the_next_release_only(cell):
    (cell / run_name(0)).unlink()
    assert release(cell)["episodes"] == 11
    assert len(DeltaTable(cell.parent / "home/profiles/cell/lake/samples").file_uris()) == 11
    assert len(regrasp.dataset("cell@1").signals()["episode_id"].unique()) == 12


def test_a_defective_episode_is_quarantined_with_its_reason(cell):
    (cell / "jane_doe").mkdir()
    log = (cell / run_name(1)).rename(cell / "jane_doe" / run_name(1))
    header, *rows = log.read_text().splitlines()
    log.write_text("\n".join([header, *rows[:30], *rows[130:], ""]))
    second = release(cell)
    assert (second["episodes"], second["quarantined"]) == (11, 1)
    [quarantined] = answer("status")["profiles"][0]["quarantined"]
    assert quarantined["log"] == f"jane_doe/{run_name(1)}", "the owner is told its real name"
    assert "gap" in quarantined["reason"]


def test_a_release_that_fails_its_checks_stops_training(cell):
    same_day = run_name(0), run_name(6)
    add_labels(cell, f"{same_day[0]},,,split,train", f"{same_day[1]},,,split,test")
    stopped = answer("run", cell, status=1)
    assert (stopped["release"], stopped["model"]) == ("cell@2", None)
    assert stopped["failed_checks"][0].startswith("leakage")
    assert not list((cell.parent / "home/profiles/cell").glob("models/*"))


def test_one_log_gives_a_release_no_model_and_the_reason(tmp_path):
    write_run(tmp_path, 0)
    lone = answer("run", tmp_path / run_name(0), "--home", tmp_path / ".home")
    assert (lone["release"], lone["model"]) == ("run-000@1", None)
    assert "episode" in lone["why_no_model"]


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        ('[streams."/wrnech"]\nrole = "wrench"\n', ["/wrnech", "table"]),
        ('[streams.other]\nrole = "wrnch"\n', ["role", "wrench", "tactile"]),
        ("[modle]\nseed = 1\n", ["modle", "model"]),
    ],
)
def test_a_mistake_in_the_profile_is_named_with_the_choices(cell, edit, named):
    add_to_profile(cell, edit)
    error = release(cell, status=2)["error"]
    assert all(word in error for word in ["regrasp.toml", *named]), error


def test_a_profile_may_name_a_stream_of_a_log_that_is_refused_as_personal(cell):
    remarks = series("/rosout", "rcl_interfaces/msg/Log", [{"msg": "call the night shift"}] * 3)
    saved(cell / "remarks.mcap", mcap_bytes(remarks))
    add_to_profile(cell, '[streams."/rosout"]\nrole = "text"\n')
    second = release(cell)
    assert second["episodes"] == 12
    assert [each["name"] for each in second["refused"]] == ["remarks.mcap"]


def test_a_name_in_the_profile_stays_valid_when_its_only_log_is_removed(cell):
    saved(cell / "wrench.mcap", mcap_bytes(wrenches(200)))
    add_to_profile(cell, '[streams."/wrench"]\nrole = "wrench"\n')
    assert release(cell)["logs"]["refused"] == 0
    (cell / "wrench.mcap").unlink()
    assert release(cell)["episodes"] == 12


def test_a_malformed_labels_file_stops_the_run_and_loses_nothing(cell):
    add_labels(cell, f"{run_name(0)},yesterday,,failure,jam")
    assert "yesterday" in release(cell, status=2)["error"]
    assert [each["release"] for each in answer("dataset", "list")["releases"]] == ["cell@1"]


def test_a_log_is_traced_by_its_content(cell, tmp_path):
    shutil.copy(cell / run_name(2), tmp_path / "found.csv")
    traced = answer("trace", "--log", tmp_path / "found.csv")
    assert traced["releases"] == ["cell@1"]
    assert [each["start_ns"] for each in traced["episodes"]] == [start_s(2) * 10**9]
    write_run(tmp_path, 50)
    assert answer("trace", "--log", tmp_path / run_name(50), status=1)["releases"] == []
