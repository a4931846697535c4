from collections import Counter, defaultdict
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from regrasp.align.grouping import EpisodeSpan, LogIdentity
from regrasp.align.splits import Assignments, assign_splits
from regrasp.privacy.stand_ins import withheld
from regrasp.profile.align import SplitSettings

NOON_NS = 1_767_268_800 * 10**9
DAY_NS = 86_400 * 10**9
MINUTE_NS = 60 * 10**9
NOTHING_YET = Assignments()


def assign(attempts, earlier=NOTHING_YET, twins=None, **settings):
    """A log's id is its name and its content."""
    recordings = {
        each.log_id: LogIdentity(each.log_id, each.log_id, (twins or {}).get(each.log_id, ()))
        for each in attempts
    }
    return assign_splits(attempts, recordings, SplitSettings(**settings), earlier)


def recorded(number, day, **stated):
    start_ns = NOON_NS + day * DAY_NS + number * MINUTE_NS
    return EpisodeSpan(f"log{number:03}", start_ns, start_ns + MINUTE_NS // 2, **stated)


def splits_by(episodes, key):
    splits = defaultdict(set)
    for episode in episodes:
        splits[key(episode)].add(episode.split)
    return splits


def in_groups(groups):
    return [EpisodeSpan(f"log{index}", 0, 1, f"g{group}") for index, group in enumerate(groups)]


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
    attempts = [
        EpisodeSpan(f"log{n}", NOON_NS + n % 6 * DAY_NS + n, NOON_NS * 2) for n in range(30)
    ]
    episodes, _ = assign(attempts)
    assert {episode.group for episode in episodes} == {f"2026-01-0{day}" for day in range(1, 7)}


def test_one_long_log_is_held_out_in_blocks_of_time():
    episodes, _ = assign([EpisodeSpan("log", step, step) for step in range(200)])
    groups = [episode.group for episode in episodes]
    assert groups == sorted(groups)
    assert set(Counter(groups).values()) == {20}


def test_split_labels_hold_and_no_guessed_group_crosses_them():
    stated = ["test" if n % 7 == 0 else "train" for n in range(42)]
    attempts = [
        EpisodeSpan(f"log{n}", NOON_NS + n % 6 * DAY_NS, NOON_NS * 2, split=split)
        for n, split in enumerate(stated)
    ]
    episodes, _ = assign(attempts)
    assert [episode.split for episode in episodes] == stated
    held_out = {episode.group for episode in episodes if episode.split == "test"}
    assert not held_out & {episode.group for episode in episodes if episode.split == "train"}


@pytest.mark.parametrize("sizes", [(5, 32), (1, 3, 5, 12, 32), range(1, 33)])
def test_a_profile_that_grows_comes_to_hold_out_whole_days_and_nothing_that_was_trained_on(sizes):
    attempts, earlier, trained = [recorded(n, day=n // 4) for n in range(32)], NOTHING_YET, set()
    for size in sizes:
        episodes, earlier = assign(attempts[:size], earlier)
        assert not trained & {each.log_id for each in episodes if each.split != "train"}
        trained |= {each.log_id for each in episodes if each.split == "train"}
    days = splits_by(episodes, lambda each: each.start_ns // DAY_NS)
    assert all(len(splits) == 1 for splits in days.values())
    assert 4 <= sum(each.split == "test" for each in episodes) <= 8


def test_regrouping_leaves_a_test_split_even_if_every_day_was_trained_on():
    attempts = [recorded(n, day=n % 6) for n in range(60)]
    episodes, _ = assign(attempts, assign(attempts, by="log")[1])
    assert Counter(each.split for each in episodes) == {"train": 50, "test": 10}


def test_copies_saved_anew_and_groups_renamed_keep_their_splits():
    attempts = [recorded(n, day=0) for n in range(20)]
    for stated in False, True:
        first = [replace(x, group=f"a{n // 2}" if stated else None) for n, x in enumerate(attempts)]
        before, earlier = assign(first)
        again = [replace(x, log_id=f"{x.log_id}'", group=x.group and f"b{x.group}") for x in first]
        after, _ = assign(again, earlier, {f"{x.log_id}'": [x.log_id] for x in first})
        assert [each.split for each in after] == [each.split for each in before]


def test_a_restamped_copy_goes_with_its_original():
    attempts = [recorded(n, day=n % 8) for n in range(32)]
    before, earlier = assign(attempts)
    original = next(each for each in before if each.split == "test")
    twins = {"log099": [original.log_id], original.log_id: ["log099"]}
    after, _ = assign([*attempts, recorded(99, day=-3)], earlier, twins)
    assert (after[:-1], after[-1].group) == (before, original.group)


@pytest.mark.parametrize("late", range(24))
def test_a_log_whose_group_row_is_late_is_already_where_the_row_puts_it(late):
    attempts = [recorded(n, day=n // 4, group=f"shift-{n // 4}") for n in range(24)]
    _, earlier = assign(attempts[:late] + attempts[late + 1 :])
    waiting = [replace(each, group=None) if n == late else each for n, each in enumerate(attempts)]
    assert assign(waiting, earlier)[0] == assign(attempts, earlier)[0]


def test_without_dates_a_log_joins_the_group_of_those_named_before_and_after_it():
    attempts = [
        EpisodeSpan(f"log{n:02}", 0, 1, None if n == 5 else f"g{n // 4}") for n in range(24)
    ]
    assert assign(attempts)[0][5].group == "g1"


def test_without_dates_a_log_at_the_edge_of_its_group_gets_no_split_of_its_own():
    attempts = [
        EpisodeSpan(f"log{n:02}", 0, 1, None if n == 7 else f"g{n // 4}") for n in range(24)
    ]
    assert assign(attempts)[0][7].group == "g1"


def test_a_log_that_grows_keeps_the_splits_of_its_released_part():
    earlier, before, versions = NOTHING_YET, [], []
    for size in 100, 110, 120, 200, 200:
        attempts = [replace(recorded(n, day=0), log_id=f"v{size}") for n in range(size)]
        after, earlier = assign(attempts, earlier, {f"v{size}": versions})
        assert [x.split for x in after[: len(before)]] == [x.split for x in before]
        assert all(len(each) == 1 for each in splits_by(after, lambda x: x.group).values())
        assert after == before or len(after) > len(before)
        before, versions = after, [*versions, f"v{size}"]
    assert 30 <= sum(each.split == "test" for each in after) <= 50


@pytest.mark.parametrize("robot", [None, "ur5"])
@pytest.mark.parametrize(("logs", "each_log"), [(2, 1), (4, 1), (1, 47)])
def test_a_few_logs_of_two_recorders_hold_out_the_same_moments(robot, logs, each_log):
    attempts = [
        replace(recorded(log * each_log + n, day=0, robot=robot), log_id=f"log{log}-{recorder}")
        for log in range(logs)
        for recorder in "ab"
        for n in range(each_log)
    ]
    moments = splits_by(assign(attempts)[0], lambda each: each.start_ns).values()
    assert all(len(splits) == 1 for splits in moments)
    assert {"test"} in moments


def test_logs_that_share_only_their_margins_are_not_chained_into_one_group():
    attempts = [recorded(n, day=0, robot="ur5") for n in range(10)]
    attempts = [replace(x, end_ns=x.start_ns + MINUTE_NS + 10**9) for x in attempts]
    assert len({each.group for each in assign(attempts)[0]}) == 10


def test_a_rare_group_that_recurs_every_day_does_not_swallow_the_days():
    attempts = [recorded(n, n // 5, group="warm-up" if n % 5 == 0 else None) for n in range(40)]
    assert len({each.group for each in assign(attempts)[0]}) == 9


@pytest.mark.parametrize(("robots", "groups"), [((None, None), 10), ("aa", 10), ("ab", 20)])
def test_two_recorders_of_one_robot_make_one_group(robots, groups):
    attempts = [
        replace(recorded(n, day=0, robot=robot), log_id=f"log{n}-{recorder}")
        for n in range(10)
        for recorder, robot in enumerate(robots)
    ]
    assert len({each.group for each in assign(attempts)[0]}) == groups


def test_groups_with_stand_ins_are_split_alike_in_every_home():
    def splits_with(secret):
        days = [recorded(day, day, group=withheld(f"Schicht {day}", secret)) for day in range(20)]
        return [episode.split for episode in assign(days)[0]]

    assert splits_with(b"one home") == splits_with(b"another")


def test_a_log_whose_group_is_late_finds_its_neighbours_by_number():
    attempts = [EpisodeSpan(f"run{n}", 0, 1, None if n == 3 else f"g{n // 5}") for n in range(40)]
    assert assign(attempts)[0][3].group == "g0"


def evenings(days):
    """Six logs a day, from 22:00 to 03:00 in UTC."""
    return [
        replace(recorded(600 + 60 * hour, day), log_id=f"log{day}-{hour}")
        for day in days
        for hour in range(6)
    ]


def test_a_shift_that_runs_past_midnight_is_one_day_and_work_around_the_clock_is_not():
    episodes, _ = assign(evenings(range(8)))
    assert [each.group for each in episodes] == [f"2026-01-0{1 + n // 6}" for n in range(48)]
    episodes, _ = assign([recorded(60 * hour, 0) for hour in range(12, 12 + 24 * 6)])
    assert set(Counter(each.group for each in episodes).values()) == {24}


def test_a_shift_that_joins_two_released_days_moves_nothing_out_of_training():
    apart = [each for n, each in enumerate(evenings(range(10))) if n % 6 in (0, 5)]
    before, assignments = assign(apart)
    trained = {each.log_id for each in before if each.split == "train"}
    after, _ = assign(evenings(range(10)), assignments)
    assert {each.split for each in after if each.log_id in trained} == {"train"}
    assert all(len(each) == 1 for each in splits_by(after, lambda x: x.log_id[:4]).values())
