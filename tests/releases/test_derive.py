import re

import pytest

import regrasp
from regrasp.storage.published import OF_RELEASES
from regrasp.storage.rows import among
from tests.audit.history import (
    ADDED,
    PRIVATE,
    RELABELLED,
    REMOVED,
    STEPS,
    episodes_by_log,
    files_in,
)
from tests.cell import RATE_HZ, run_name
from tests.shell import answer
from tests.shell import regrasp as command

pytestmark = pytest.mark.slow

JAMS, TWINS = range(6, 12), range(42, 45)


def create(*arguments, status=0):
    return answer("dataset", "create", "made", *arguments, status=status)


@pytest.mark.parametrize(
    ("options", "indices"),
    [
        ("--where cause=jam --where robot=cell --exclude log=otto*", JAMS),
        ("--where outcome=Success", range(6)),
        ("--where origin=simulated", TWINS),
        ("--where robot=twin --exclude log=run-043", [42, 44]),
        ("--where day=2026-01-02..2026-01-03 --where origin=real", [1, 2, 7, 8]),
        ("--where cause=none,drop --where day=..2026-01-01", [0, 42]),
    ],
)
def test_conditions_choose_episodes_and_each_other_one_has_a_reason(history, options, indices):
    made = create("cell@1", "twin@1", *options.split())
    assert set(episodes_by_log(regrasp.dataset("made@1"))) == set(map(run_name, indices))
    assert made["episodes"] + sum(made["excluded"].values()) == 16


def test_a_merge_copies_no_data_and_reads_each_log_by_its_own_profile(history):
    before = files_in(history.home)
    create("cell@2", "twin@1")
    written = files_in(history.home).keys() - before.keys()
    in_tables = {name.split("/")[3] for name in written if re.search("/lake/[^/]+/[^/]+$", name)}
    assert "releases" in in_tables
    assert in_tables <= {"releases", *OF_RELEASES}
    merged, twin = regrasp.dataset("made@1"), regrasp.dataset("twin@1")
    assert len(merged.episodes) == 16
    for clock in "received", "corrected":
        own = twin.signals(clock=clock)
        assert "table:speed" in own.column_names, "which the first source's profile excludes"
        rows = among(merged.signals(clock=clock), "episode_id", own["episode_id"])
        assert rows.select(own.column_names) == own
    answer("gc")
    assert answer("verify", "made@1")["ok"]


def test_a_merge_holds_no_episode_twice_and_no_group_in_two_splits(history):
    create("cell@1", "cell@2", "twin@1")
    episodes = regrasp.dataset("made@1").episodes.to_pylist()
    first = {
        each["group"]: each["split"] for each in regrasp.dataset("cell@1").episodes.to_pylist()
    }
    assert len(episodes) == len({each["log_id"] for each in episodes}) == 17
    assert all(each["split"] == first[each["group"]] for each in episodes)


def test_channels_that_no_chosen_episode_has_are_left_out(history):
    create("cell@1", "twin@1", "--where", "robot=twin")
    assert regrasp.dataset("made@1").channels == regrasp.dataset("twin@1").channels


def test_trimming_cuts_rows_and_labels(history):
    create("twin@1", "--trim-start", 1, "--trim-end", 0.5)
    trimmed, whole = regrasp.dataset("made@1"), regrasp.dataset("twin@1")
    rows = trimmed.signals()["table:force_z"]
    assert len(rows) == 3 * (STEPS - 1.5 * RATE_HZ)
    assert rows[0] == whole.signals()["table:force_z"][RATE_HZ]
    episodes = episodes_by_log(trimmed)
    for label in trimmed.labels.to_pylist():
        episode = episodes[label["log"]]
        assert episode["start_ns"] <= label["start_ns"] <= label["end_ns"] <= episode["end_ns"]


def test_an_episode_whose_failure_is_trimmed_off_does_not_stay_labelled_as_failed(history):
    made = create("cell@1", "--trim-end", 6)
    assert set(episodes_by_log(regrasp.dataset("made@1"))) == set(map(run_name, range(6)))
    assert "cuts off its failure" in next(iter(made["excluded"]))


def test_the_same_recipe_gives_the_same_release_and_another_the_next(history):
    recipes = ["cause=jam", "cause=jam", "cause=none"]
    pins = [create("cell@1", "--where", each)["release"] for each in recipes]
    assert pins == ["made@1", "made@1", "made@2"]


@pytest.mark.parametrize(
    ("arguments", "status", "named"),
    [
        ("made cell@1 --where cause=jamm", 2, "They have: jam"),
        ("made cell@1 --where couse=jam", 2, "keys: cause"),
        ("made cell@1 --where jam", 2, "KEY=VALUE"),
        ("made cell@1 --where day=1.1.2026..", 2, "year first"),
        ("made cell@1 --trim-end 1e300", 2, "seconds"),
        ("made cell@1 --trim-end 60", 1, "No episode is left"),
        ("made cell@1 --where cause=jam --exclude outcome=failure", 1, "No episode is left"),
        ("made cell@7", 2, "cell@2"),
        ("twin cell@1", 2, "is a profile"),
        ("../made cell@1", 2, "cannot name"),
    ],
)
def test_a_recipe_that_cannot_be_followed_says_why_and_makes_nothing(
    history, arguments, status, named
):
    assert named in answer("dataset", "create", *arguments.split(), status=status)["error"]
    assert len(answer("dataset", "list")["releases"]) == 3


def test_diff_names_each_change_and_its_cause(history):
    found = answer("dataset", "diff", "cell@1", "cell@2")
    [added], [removed], [setting] = found["added"], found["removed"], found["profile"]
    assert (added["log"], removed["log"]) == (run_name(ADDED), run_name(REMOVED))
    assert "not among those that cell@2 was made from" in removed["why"]
    [cause] = [each for each in found["labels"] if each["what"] == "failure"]
    assert cause["log"] == run_name(RELABELLED)
    assert (cause["before"].split()[0], cause["after"].split()[0]) == ("jam", "collision")
    assert cause["why"].startswith("Imported labels changed")
    assert {each["log"] for each in found["splits"]} == {run_name(5), run_name(11)}
    assert all(each["after"].startswith("validation") for each in found["splits"])
    assert (setting["key"], setting["after"]) == ("streams.table.exclude", ["speed"])
    assert len(found["data"]) == 12
    assert {(each["what"], each["why"]) for each in found["data"]} == {
        ("signals", "The profile changed: streams.table.exclude.")
    }
    assert "collision at" in command("dataset", "diff", "cell@1", "cell@2").text


def test_diff_gives_a_recipes_reason_and_finds_nothing_between_equals(history):
    create("cell@1", "--exclude", f"log={PRIVATE}")
    [removed] = answer("dataset", "diff", "cell@1", "made@1")["removed"]
    assert removed["why"] == f"Left out of made@1. Excluded by log={PRIVATE}."
    create("cell@1")
    same = answer("dataset", "diff", "cell@1", "made@2")
    assert [key for key, value in same.items() if value] == ["a", "b", "same_digest"]
