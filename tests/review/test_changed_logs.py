"""A review stays with its log and its time, whatever happens between the push and the pull."""

import csv
from pathlib import Path

import pytest

import regrasp
from tests.review.shifts import BY_CYCLE, release, reviewed
from tests.shell import answer

pytestmark = pytest.mark.slow

SHEET = Path("shifts-review.csv")
JAM = (0, 3.5, "jam")


def push_and_correct(*, as_released=False):
    """A jam 1.5 s into the second attempt of the first log. regrasp 0.1 wrote no `episode` row."""
    answer("review", "push")
    header, *rows = csv.reader(SHEET.read_text("utf-8-sig").splitlines())
    rows = [row for row in rows if not (as_released and row[3] == "episode")]
    for row in rows:
        if (row[0], row[3]) == ("early.csv#2", "reviewer"):
            row[4] = "Maria Kowalska"
    with SHEET.open("w", newline="") as file:
        jam = ["early.csv#2", "1.5", "", "failure", "jam"]
        csv.writer(file).writerows([header, *sorted([*rows, jam], key=lambda row: row[::-1])])


def run(shifts, episodes=BY_CYCLE):
    return release(shifts, shifts.with_name("home"), episodes)


def swap_names(shifts):
    (shifts / "early.csv").rename(shifts / "spare")
    (shifts / "late.csv").rename(shifts / "early.csv")
    (shifts / "spare").rename(shifts / "late.csv")


def save_with_crlf(shifts):
    for log in shifts.glob("*.csv"):
        log.write_bytes(log.read_bytes().replace(b"\n", b"\r\n"))


def test_a_review_stays_put_when_an_earlier_episode_goes_and_logs_swap_names(shifts):
    push_and_correct()
    swap_names(shifts)
    run(shifts, shorter := f"{BY_CYCLE}\nmin_s = 3")
    assert answer("review", "pull")["warnings"] == []
    pin = run(shifts, shorter)["release"]
    assert reviewed(pin) == [JAM]
    assert [each[:2] for each in reviewed(pin, "reviewed")] == [(0, 2.0)]


def test_a_sheet_without_ties_is_refused_until_it_says_which_episode_a_name_means(shifts):
    push_and_correct(as_released=True)
    assert answer("review", "pull")["new"] == 1
    run(shifts, shorter := f"{BY_CYCLE}\nmin_s = 3")
    error = answer("review", "pull", status=2)["error"]
    assert "has meant 2 episodes" in error
    SHEET.write_text("log,start_s,end_s,kind,value\nearly.csv#2,1.5,,failure,jam\n")
    error = answer("review", "pull", "--by", "Lead", status=2)["error"]
    tie = error.partition('" (now early.csv#1)')[0].rpartition('"')[2]
    SHEET.write_text(f"{SHEET.read_text()}early.csv#2,,,episode,{tie}\n")
    assert answer("review", "pull", "--by", "Lead")["agreement"]["share"] == 1
    assert reviewed(run(shifts, shorter)["release"]) == [JAM]


def test_reviews_outlive_other_line_ends_and_are_counted_when_their_log_changes(shifts):
    push_and_correct()
    answer("review", "pull", "--csv", SHEET)
    save_with_crlf(shifts)
    assert reviewed(run(shifts)["release"]) == [JAM]
    SHEET.write_text(SHEET.read_text().replace("Maria Kowalska", "Lead"))
    agreement = answer("review", "pull")["agreement"]
    assert (agreement["pairs"], agreement["share"]) == (1, 1)

    log = shifts / "early.csv"
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:-30]))
    answered = run(shifts)
    assert reviewed(answered["release"]) == []
    assert "is gone or has changed" in answer("review", "pull", status=2)["error"]
    assert any("log is gone or has changed: 2." in each for each in answered["warnings"])


def test_only_the_owner_can_tell_who_reviewed(shifts):
    push_and_correct()
    with SHEET.open("a") as file:
        file.write("early.csv#2,3,,recovery,asked Maria Kowalska\n")
        file.write("early.csv#2,4,,recovery,call +1 415 555 0123\n")
    [reviewer] = answer("review", "pull")["reviewers"]
    pin = run(shifts)["release"]
    assert reviewer["name"] == "Maria Kowalska"
    assert reviewed(pin, "reviewed") == [(0, 2.0, reviewer["pseudonym"])]
    assert len(reviewed(pin, "recovery")) == 2
    home = shifts.with_name("home")
    rows = regrasp.dataset(pin).labels.to_pylist()
    pages = [*home.glob("record/*.json"), *home.glob("profiles/*/reports/**/*.html")]
    for text in (str(rows), *(page.read_text() for page in pages)):
        assert "Kowalska" not in text
        assert "555 0123" not in text
