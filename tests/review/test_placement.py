"""What holds of a review when its log is cut into other episodes."""

from datetime import UTC, datetime

from regrasp.core.labels.precedence import labels_of_episode
from regrasp.core.records import Episode, Label
from regrasp.review.placement import EpisodeIndex, place
from regrasp.review.verdicts import Review

S = 10**9


def episode(start_s, end_s):
    return Episode(
        f"{start_s}-{end_s}", "log", "a.csv", int(start_s * S), int(end_s * S), "", "test"
    )


def failure(cause, at_s):
    return Label("failure", cause, at_s * S, at_s * S)


def review(start_s, end_s, *said, day=1):
    return Review.of(episode(start_s, end_s), "Ann", datetime(2026, 1, day, tzinfo=UTC), said)


def stories(reviews, spans, imported=()):
    """Each episode's failures and outcomes in force, and how many reviews are counted as recut."""
    episodes = [episode(*span) for span in spans]
    placement = place(reviews, EpisodeIndex({"log": []}, episodes))
    labels = [*imported, *(x for verdict in placement.verdicts() for x in verdict.labels("A"))]
    in_force = (labels_of_episode(labels, each.start_ns, each.end_ns) for each in episodes)
    told = [[(x.value, x.start_ns / S) for x in own if x.kind != "reviewed"] for own in in_force]
    return told, placement.recut


FAILED = review(10, 20, failure("jam", 17), Label("outcome", "failure"))


def test_an_episode_whose_ends_barely_moved_keeps_its_review_and_its_neighbour_gets_none():
    assert stories([FAILED], [(9.8, 19.7), (19.8, 30)]) == (
        [[("failure", 9.8), ("jam", 17)], []],
        0,
    )


def test_parts_of_a_reviewed_span_get_its_failures_but_not_its_outcome():
    timed = review(10, 20, failure("jam", 17), Label("outcome", "failure", 10 * S, 19 * S))
    for said in FAILED, timed:
        assert stories([said], [(10, 14), (15, 20)]) == ([[("none", 10)], [("jam", 17)]], 1)


def test_a_failure_without_a_time_is_given_to_no_part_and_clears_none():
    for said in Label("failure", "jam"), Label("outcome", "failure"):
        assert stories([review(10, 20, said)], [(10, 14), (15, 20)]) == ([[], []], 1)


def test_a_clean_review_of_a_part_does_not_clear_the_whole():
    clean = review(10, 20, Label("outcome", "success"))
    imported = [failure("slip", 12), failure("drop", 25), Label("outcome", "failure")]
    assert stories([clean], [(0, 30)]) == ([[]], 1)
    assert stories([clean], [(0, 30)], imported) == ([[("failure", 0), ("drop", 25)]], 1)


def test_a_review_of_todays_episode_overrules_those_of_other_spans():
    anew = review(0, 30, failure("slip", 16), day=2)
    assert stories([FAILED, anew], [(0, 30)]) == ([[("slip", 16)]], 0)
    assert stories([FAILED, anew], [(5, 25)]) == ([[("slip", 16)]], 2)


def test_a_review_of_an_episode_that_went_is_counted():
    assert stories([FAILED], [(21, 30)]) == ([[]], 1)
