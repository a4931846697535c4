import pytest

import regrasp
from regrasp.core.errors import LabelsError
from regrasp.ingest.draft.profile import draft_for
from regrasp.ingest.labels.imports import import_labels
from regrasp.profile.load import parse_profile
from tests.ingest.media.recording import takes


def labels_at(folder, text=None):
    profile = parse_profile(text or draft_for(folder), "the profile")
    sources = regrasp.find_logs(folder, profile.logs)
    by_log = import_labels(folder, sources, profile.labels, profile.logs).by_log
    return {log: {label.kind: label.value for label in own} for log, own in by_log.items()}


@pytest.mark.parametrize(
    ("folders", "first"),
    [
        ("OK NOK", {"outcome": "success"}),
        ("normal cracked bent", {"failure": "none"}),
        ("train/good train/bad test/good", {"split": "train", "outcome": "success"}),
        ("cup can box pen toy", {"group": "cup"}),
        ("normal fast slow", None),
        ("0 1", None),
    ],
)
def test_a_draft_takes_labels_from_folders_only_where_their_meaning_is_plain(
    tmp_path, folders, first
):
    takes(tmp_path, {f"{folder}/{take}.wav": 0.1 for folder in folders.split() for take in (1, 2)})
    assert labels_at(tmp_path).get(f"{folders.split()[0]}/1.wav") == first


def test_a_labels_file_overrules_the_folders(tmp_path):
    takes(tmp_path, {"ok/1.wav": 0.1, "bad/2.wav": 0.1})
    (tmp_path / "labels.csv").write_text("log,kind,value\n1,outcome,failed\n")
    assert labels_at(tmp_path)["ok/1.wav"] == {"outcome": "failure"}


@pytest.mark.parametrize(
    "text", ['[logs]\nmedia = "{outcome}/{log}/{stream}.wav"', '[labels]\nfolder = "outcome"']
)
def test_the_folder_above_an_attempts_folder_may_state_a_label(tmp_path, text):
    takes(
        tmp_path, {f"{run}/{mic}.wav": 0.1 for run in ("ok/1", "bad/1") for mic in ("ch1", "ch2")}
    )
    assert labels_at(tmp_path, text)["bad/1"] == {"outcome": "failure"}


@pytest.mark.parametrize(
    ("table", "labels"),
    [
        ("file,label,task\na.wav,failure,pour\nb,ok,", {"outcome": "failure", "task": "pour"}),
        ("File name;Success\na.wav;0\nb.wav;1", {"outcome": "failure"}),
        (",path,is_anomaly\n0,./a.wav,1.0\n1,./b.wav,0.0", {"failure": "other"}),
        ("clip,class,comments\na,slip,wet\nb,normal,", {"failure": "slip", "note": "wet"}),
        ("log,start,end,cause\na,0.02,0.05,slip", {"failure": "slip"}),
    ],
)
def test_a_labels_file_may_have_a_row_for_each_log(tmp_path, table, labels):
    (takes(tmp_path, {"a.wav": 0.1, "b.wav": 0.2}) / "labels.csv").write_text(f"{table}\n")
    assert labels_at(tmp_path)["a.wav"] == labels


@pytest.mark.parametrize("values", [("0", "1"), ("pour", "push")])
def test_a_label_that_does_not_say_what_failed_is_refused(tmp_path, values):
    table = "file,label\na,{}\nb,{}\n".format(*values)
    (takes(tmp_path, {"a.wav": 0.1, "b.wav": 0.2}) / "labels.csv").write_text(table)
    with pytest.raises(LabelsError, match=r'"label" holds .* Head it "success"'):
        labels_at(tmp_path)
