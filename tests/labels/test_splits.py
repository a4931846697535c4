from collections import Counter, defaultdict

from hypothesis import given
from hypothesis import strategies as st

from regrasp.labels.splits import Assignments, Attempt, assign_splits
from regrasp.profile.split import SplitSettings

NOON_NS = 1_767_268_800 * 10**9
DAY_NS = 86_400 * 10**9
NOTHING_YET = Assignments()


def assign(attempts, earlier=NOTHING_YET, **settings):
    names = {attempt.log_id: attempt.log_id for attempt in attempts}
    return assign_splits(attempts, names, SplitSettings(**settings), earlier)


def in_groups(groups):
    return [Attempt(f"log{index}", 0, 1, f"g{group}") for index, group in enumerate(groups)]


@given(st.lists(st.integers(0, 12), min_size=1, max_size=60), st.integers(1, 60))
def test_a_group_has_one_split_and_keeps_it_as_logs_are_added(groups, first):
    before, assignments = assign(in_groups(groups[:first]))
    after, _ = assign(in_groups(groups), assignments)
    splits = defaultdict(set)
    for episode in before + after:
        splits[episode.group].add(episode.split)
    assert all(len(each) == 1 for each in splits.values())
    assert after[: len(before)] == before


@given(st.lists(st.integers(0, 5), min_size=2).filter(lambda groups: len(set(groups)) > 1))
def test_two_groups_are_enough_to_train_and_to_test(groups):
    episodes, _ = assign(in_groups(groups))
    assert {"train", "test"} <= {episode.split for episode in episodes}


def test_the_shares_are_met_where_groups_are_small():
    episodes, _ = assign(in_groups(range(100)))
    assert Counter(each.split for each in episodes) == {"train": 70, "test": 20, "validation": 10}


def test_without_group_labels_days_are_held_out_together():
    attempts = [Attempt(f"log{n}", NOON_NS + n % 6 * DAY_NS + n, NOON_NS * 2) for n in range(30)]
    episodes, _ = assign(attempts)
    assert {episode.group for episode in episodes} == {f"2026-01-0{day}" for day in range(1, 7)}


def test_one_long_log_is_held_out_in_blocks_of_time():
    episodes, _ = assign([Attempt("log", step, step) for step in range(200)])
    groups = [episode.group for episode in episodes]
    assert groups == sorted(groups)
    assert set(Counter(groups).values()) == {20}


def test_split_labels_hold_and_no_guessed_group_crosses_them():
    stated = ["test" if n % 7 == 0 else "train" for n in range(42)]
    attempts = [
        Attempt(f"log{n}", NOON_NS + n % 6 * DAY_NS, NOON_NS * 2, split=split)
        for n, split in enumerate(stated)
    ]
    episodes, _ = assign(attempts)
    assert [episode.split for episode in episodes] == stated
    held_out = {episode.group for episode in episodes if episode.split == "test"}
    assert not held_out & {episode.group for episode in episodes if episode.split == "train"}
