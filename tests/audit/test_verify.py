import shutil

import pytest

import regrasp
from tests.audit.history import REMOVED, episodes_by_log, flip_byte, replace_in
from tests.cell import run_name
from tests.shell import answer

pytestmark = pytest.mark.slow

LOG = run_name(3)


def problems(subject):
    found = answer("verify", subject, status=1)
    assert not found["ok"]
    return [(each["what"], each["state"], each["path"]) for each in found["problems"]]


def file_of(history, pattern):
    log_id = episodes_by_log(regrasp.dataset("cell@2"))[LOG]["log_id"]
    return min(history.root.glob(pattern.format(lake="home/profiles/cell/lake", log=log_id[:8])))


def test_an_untouched_release_verifies_with_all_its_files(history):
    found = answer("verify", "cell@2")
    assert (found["ok"], found["problems"], found["absent"]) == (True, [], [])
    assert found["checked"]["raw log"] == found["checked"]["media file"] == 13


@pytest.mark.parametrize("place", [None, -1])
@pytest.mark.parametrize(
    ("pattern", "what"),
    [
        (f"cell/{LOG}", "raw log"),
        ("cell/run-003.mp4", "raw log"),
        ("{lake}/samples/{log}*", "table file"),
        ("{lake}/streams/{log}*", "table file"),
        ("{lake}/clocks/{log}*", "table file"),
        ("{lake}/episodes/{log}*", "table file"),
        ("{lake}/media/{log}*", "media file"),
        ("home/profiles/cell/releases/2.json", "manifest"),
        ("home/record/00000001.json", "record entry"),
    ],
)
def test_a_changed_byte_is_named(history, pattern, what, place):
    file = file_of(history, pattern)
    flip_byte(file, place)
    [(found, state, path)] = problems("cell@2")
    assert (found, state) == (what, "altered")
    assert str(file) in path


def test_a_changed_byte_in_any_part_of_a_manifest_is_named(history):
    for part in (history.home / "profiles/twin/releases/parts").iterdir():
        flip_byte(part)
        assert problems("twin@1") == [("manifest part", "altered", str(part))]
        flip_byte(part)


def test_a_file_that_only_an_old_pin_needs_is_checked_for_that_pin(history):
    log_id = episodes_by_log(regrasp.dataset("cell@1"))[run_name(REMOVED)]["log_id"]
    [file] = history.folder.glob(f"lake/signals/{log_id[:8]}*")
    file.unlink()
    assert problems("cell@1") == [("table file", "missing", str(file))]
    assert answer("verify", "cell@2")["ok"]


def test_a_raw_log_that_was_moved_away_is_absent_and_not_altered(history):
    found = answer("verify", "cell@1")
    assert (found["ok"], found["problems"]) == (True, [])
    assert [each["path"] for each in found["absent"]] == [str(history.cell / run_name(REMOVED))]


def test_raw_logs_are_followed_to_where_a_later_run_found_them(history):
    moved = history.cell.rename(history.root / "moved")
    assert len(answer("verify", "cell@2")["absent"]) == 13
    answer("run", moved, "--name", "cell", "--until", "ingest")
    flip_byte(moved / LOG)
    [(what, state, path)] = problems("cell@2")
    assert (what, state) == ("raw log", "altered")
    assert str(moved / LOG) in path


def test_a_changed_byte_in_any_file_of_a_model_is_named(trained):
    assert answer("verify", "cell/1")["ok"]
    [artifacts] = trained.home.glob("mlflow/artifacts/cell/*/artifacts")
    weights = list(trained.home.rglob("*.safetensors"))
    assert len(weights) == 2, "one in the registry, and the one that training left"
    for file in [*weights, *artifacts.glob("*.json"), artifacts / "model/MLmodel"]:
        flip_byte(file)
        [(what, state, path)] = problems("cell/1")
        assert (what, state) == ("model file", "altered")
        assert path.endswith(file.name)
        flip_byte(file)
    (artifacts / "model/added.py").touch()
    assert problems("cell/1")[0][2].endswith("added.py")
    shutil.rmtree(artifacts)
    assert {each[:2] for each in problems("cell/1")} == {("model file", "missing")}


def test_a_model_cannot_be_pointed_at_another_release(trained):
    entries = sorted((trained.home / "record").glob("0*.json"))
    [entry] = [path for path in entries if '"kind": "model"' in path.read_text()]
    replace_in(entry, "cell@1", "cell@2")
    assert [problem[0] for problem in problems("cell/1")] == ["record entry", "digest"]
    replace_in(entry, '"entry"', '"entyr"')
    assert problems("cell/1")[0] == ("record entry", "altered", str(entry))
    flip_byte(entry, 0)
    assert [problem[0] for problem in problems("cell/1")] == ["record entry", "model entry"]
