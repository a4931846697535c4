from collections import defaultdict

import pytest

from regrasp.check.leakage import find_leaks
from regrasp.core.records import Episode, Label
from tests.check.logs import at


def leaks(*rows, twins=None, by=None, robots=None):
    """Each row is a log's name, day, start in seconds, split and labels. It lasts 10 s."""
    episodes, labels = [], defaultdict(list)
    for name, day, start, split, stated in rows:
        span = at(start, day), at(start + 10, day)
        episodes.append(Episode(name, name, name, *span, stated.get("group", name), split))
        labels[name] += [Label(kind, value) for kind, value in stated.items()]
    return find_leaks(episodes, labels, twins or {}, by, robots)


@pytest.mark.parametrize("day", [0, 9])
def test_a_copy_in_another_split_leaks_whatever_the_groups_say(day):
    rows = ("a", 0, 0, "train", {"group": "x"}), ("b", day, 0, "test", {"group": "y"})
    assert list(leaks(*rows, twins={"a": {"b"}, "b": {"a"}})) == ["b"]
    assert not leaks(*rows)


@pytest.mark.parametrize(
    ("first", "second", "leaking"),
    [
        ({"robot": "ur5", "group": "x"}, {"robot": "ur5", "group": "y"}, ["b"]),
        ({"robot": "ur5"}, {"robot": "ur10"}, []),
        ({}, {}, ["b"]),
        ({"group": "x"}, {"group": "y"}, []),
    ],
)
def test_one_moment_of_one_robot_in_two_splits_leaks(first, second, leaking):
    others = [(f"later{n}", 0, 100 * n, "train", {}) for n in range(1, 4)]
    rows = ("a", 0, 0, "train", first), ("b", 0, 5, "test", second), *others
    assert list(leaks(*rows)) == leaking


def test_the_logs_of_two_profiles_are_two_robots():
    rows = [(name, 0, start, "train", {}) for name, start in (("a", 0), ("c", 50), ("d", 99))]
    robots = dict.fromkeys("acd", "left") | {"b": "right"}
    assert not leaks(*rows, ("b", 0, 5, "test", {}), robots=robots)


def test_a_day_in_two_splits_leaks_once_there_are_enough_days_unless_the_profile_splits_by_log():
    rows = [(f"day{day}", day, 0, "train", {}) for day in range(5)]
    held_out = ("b", 0, 60, "test", {})
    assert list(leaks(*rows, held_out)) == ["b"]
    assert not leaks(*rows[:4], held_out)
    assert not leaks(*rows, held_out, by="log")


@pytest.mark.parametrize(("after", "leaking"), [("test", ["late"]), ("train", [])])
def test_a_log_without_a_group_between_two_splits_waits_for_its_label(after, leaking):
    rows = ("a", 0, 0, "train", {"group": "x"}), ("b", 0, 200, after, {"group": "y"})
    assert list(leaks(*rows, ("late", 0, 60, "train", {}))) == leaking
