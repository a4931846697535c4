"""`history` and `dataset diff` say what became of each label, and who or what did it."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from regrasp.engine.run import Run
from regrasp.review import store
from regrasp.storage import record
from regrasp.storage.home import Home
from regrasp.storage.label_history import LabelHistory
from tests.cell import FIRST_DAY_S
from tests.engine.driving import released
from tests.review.shifts import BY_CYCLE
from tests.shell import answer, regrasp

pytestmark = pytest.mark.slow

EPISODE, SHEET = "early.csv#2", Path("shifts-review.csv")


def state(shifts, cause):
    """Of the second attempt, which lasts from 2 to 8 s. No time is a whole hundredth."""
    (shifts / "labels.csv").write_text(
        "log,start,end,kind,value\n"
        f"early.csv,{FIRST_DAY_S + 3}.123456789,,failure,{cause}\n"
        f"early.csv,{FIRST_DAY_S + 2}.507,{FIRST_DAY_S + 6}.001,phase,lift\n"
    )


def folder():
    return Home.at().folder("shifts")


def label():
    run = Run(folder())
    for step in run.graph.until("label"):
        run.step(step.name)


def changes(episode=EPISODE, *options):
    found = answer("history", episode, *options)["changes"]
    keys = ("kind", "action", "old", "new", "source", "by")
    return [tuple(one[key] for key in keys) for one in found if one["source"] != "rule"]


def entries():
    return record.entries(Home.at(), "labels")


def test_each_change_is_told_with_its_source_though_nothing_was_released(shifts):
    before = len(entries())
    for cause in "jam", "slip":
        state(shifts, cause)
        label()
    kept = LabelHistory(folder()).path.read_bytes()
    (shifts / "labels.csv").write_text((shifts / "labels.csv").read_text() + "\n")
    label()
    assert (len(entries()), LabelHistory(folder()).path.read_bytes()) == (before + 2, kept)
    assert (entries()[-1].details["logs"], "slip" in str(entries())) == (1, False)

    Path("mine.csv").write_text(f"log,start_s,kind,value\n{EPISODE},2,failure,drop\n")
    [reviewer] = answer("review", "pull", "--csv", "mine.csv", "--by", "Ann")["reviewers"]
    label()
    [review] = store.all_reviews(folder())
    store.retract(folder(), held := store.load_log(folder(), review.log_id), [review])
    store.save_log(folder(), review.log_id, held)
    label()
    assert changes() == [
        ("failure", "added", None, "jam", "import", "labels.csv"),
        ("phase", "added", None, "lift", "import", "labels.csv"),
        ("failure", "changed", "jam", "slip", "import", "labels.csv"),
        ("failure", "changed", "slip", "drop", "review", reviewer["pseudonym"]),
        ("failure", "retracted", "drop", "slip", "review", reviewer["pseudonym"]),
        ("reviewed", "retracted", reviewer["pseudonym"], None, "review", reviewer["pseudonym"]),
    ]
    text = regrasp("history", review.episode_id[:6]).text
    assert ("slip at 1.123456789 s" in text, "in mine.csv" in text, "Ann" in text) == (1, 1, 0)
    assert changes("early.csv#3") == []


def test_an_episode_that_is_cut_anew_inherits_the_changes_in_its_span(shifts):
    for cause in "jam", "slip":
        state(shifts, cause)
        label()
    expected, profile = changes(), folder().profile_file
    profile.write_text(profile.read_text().replace(BY_CYCLE, 'by = "log"'))
    label()
    assert changes("early.csv") == expected
    log = shifts / "early.csv"
    log.write_bytes(log.read_bytes().replace(b"\n", b"\r\n"))
    label()
    assert changes("early.csv") == expected


def test_a_review_that_changes_nothing_confirms_and_one_that_drops_phases_is_named(shifts):
    state(shifts, "jam")
    home = shifts.with_name("home")
    first = released(shifts, home)
    answer("review", "push")
    sent = [row for row in SHEET.read_text().splitlines() if row.startswith(EPISODE)]
    SHEET.write_text("\n".join(["log,start_s,end_s,kind,value", *sent, ""]))
    [reviewer] = answer("review", "pull", "--by", "Ann")["reviewers"]
    by, found = reviewer["pseudonym"], answer("dataset", "diff", first, released(shifts, home))
    [confirmed] = found["confirmed"]
    assert (found["labels"], confirmed["by"]) == ([], by)
    assert {"failure", "phase"} <= set(confirmed["kinds"])

    SHEET.write_text("".join(row for row in SHEET.open() if ",lift" not in row))
    answer("review", "pull", "--by", "Ann")
    [dropped] = answer("dataset", "diff", first, last := released(shifts, home))["labels"]
    assert (dropped["what"], dropped["why"]) == ("phase", f"The review by {by} dropped it.")
    told = changes()
    assert told[2:] == [
        ("reviewed", "confirmed", None, by, "review", by),
        ("phase", "removed", "lift", None, "review", by),
    ]

    answer("dataset", "create", "mine", last)
    [note] = answer("history", EPISODE, "--in", "mine")["notes"]
    assert "only its releases tell" in note
    assert ("failure", "added", None, "jam", "review", by) in changes(EPISODE, "--in", "mine@1")

    # As a home is that an earlier regrasp made.
    LabelHistory(folder()).path.unlink()
    found = answer("history", EPISODE, status=1)
    assert f"Up to {last} no history was kept" in found["notes"][0]
    assert "no longer has the changes" in found["problems"][0]
    by_people = [one for one in found["changes"] if one["source"] != "rule"]
    assert [one["action"] for one in by_people] == [one[1] for one in told]
    assert (by_people[-1]["release"], by_people[-1]["via"]) == (last, SHEET.name)


def test_an_erasure_takes_a_logs_changes_and_any_other_loss_is_told(shifts, monkeypatch):
    state(shifts, "jam")
    with (shifts / "labels.csv").open("a") as file:
        file.write("late.csv,,,outcome,success\n")
    with monkeypatch.context() as killed:
        killed.setattr(record, "append", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            label()
    assert "cut short" in answer("history", EPISODE, status=1)["problems"][0]
    label()
    history, erased = LabelHistory(folder()), answer("history", EPISODE)["log_id"]
    body = history.states_of(erased)[-1].labels.encode()
    assert body in history.path.read_bytes()
    answer("erase", "early.csv", "--reason", "asked")
    assert body not in history.path.read_bytes()
    assert answer("history", "late.csv#1")["problems"] == []
    assert "No episode" in answer("history", EPISODE, status=2)["error"]

    kept = history.path.read_bytes()
    for edit, told in [
        ("UPDATE states SET body = x'00'", "were altered"),
        ("UPDATE runs SET at = '2020-01-01T00:00:00+00:00'", "no longer has the changes"),
        (f"DELETE FROM states WHERE log_id = '{erased}'", "no longer has the changes"),
    ]:
        with closing(sqlite3.connect(history.path)) as database, database:
            database.execute(edit)
        assert told in answer("history", "late.csv#1", status=1)["problems"][0]
        history.path.write_bytes(kept)
