"""Paired differences between two models, and the verdict that they give."""

import numpy as np
import pytest
from scipy.stats import ttest_rel

from regrasp.evaluation.paired import RATIOS, difference, paired_figures
from regrasp.evaluation.protocol import EpisodeResult, ExecutionResult, FailureResult
from regrasp.flow.compare import verdict_of
from regrasp_runtime.alarms import Alarm
from tests.models.rivals import FAILURE, Rivals


def results(caught, false_alarms=(), groups=1):
    """An episode for each failure, and one for each execution without failure."""
    episodes = [((), (FailureResult(FAILURE, (Alarm(0, 1, "jam"),) * hit),)) for hit in caught]
    episodes += [((ExecutionResult(None, 0, 0, alarms, 10**9),), ()) for alarms in false_alarms]
    return [
        EpisodeResult(str(place * groups // len(episodes)), "import", *episode, 0, 0)
        for place, episode in enumerate(episodes)
    ]


def hits(count, of):
    return [1] * count + [0] * (of - count)


def verdict(a, b):
    return verdict_of(paired_figures(a, b), "old", "new", 1)


def test_each_difference_is_that_of_the_figures_that_evaluate_gives():
    figures = paired_figures(*Rivals(60, 3, (1.0, 2.0)).draw(np.random.default_rng(0)))
    compared = {name: figure for name, figure in figures.items() if figure.difference}
    assert RATIOS.keys() - compared.keys() == {"early_alarm_share", "alarms_outside_per_hour"}
    for figure in compared.values():
        assert figure.difference.value == pytest.approx(figure.b.value - figure.a.value)
    assert figures["delay_s"].verdict == "not compared"


def test_with_many_cases_the_interval_is_that_of_the_paired_t_test():
    random = np.random.default_rng(0)
    a = random.random(2000) < 0.5
    b = a ^ (random.random(2000) < 0.2)
    found = difference("caught", results(a.tolist()), results(b.tolist()))
    expected = ttest_rel(b * 1.0, a * 1.0)
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval(), abs=1e-4)
    assert found.p_value == pytest.approx(expected.pvalue, rel=0.02)


def test_the_intervals_hold_the_true_difference_though_groups_differ():
    rivals, random = Rivals(60, 12, (1.5, 2.5), of_group=0.3), np.random.default_rng(0)
    truths, held = rivals.true_differences(), []
    for a, b in (rivals.draw(random) for _ in range(100)):
        found = {name: difference(name, a, b) for name in ("auroc", "caught", "false_alarm_share")}
        held += [own.low <= truths[name] <= own.high for name, own in found.items() if own]
    assert 0.92 < np.mean(held) < 0.995


def test_pairing_shows_a_gain_that_the_two_intervals_alone_would_hide():
    figure = paired_figures(results(hits(50, 100)), results(hits(62, 100)))["caught"]
    assert figure.b.low < figure.a.high
    assert figure.verdict == "b"


def test_a_gain_in_one_of_five_groups_is_no_gain():
    a, b = hits(0, 100), hits(20, 100)
    assert difference("caught", results(a), results(b)).low > 0
    by_group = difference("caught", results(a, groups=5), results(b, groups=5))
    assert (by_group.resampled, by_group.low < 0) == ("groups", True)


def test_models_that_agree_on_a_few_cases_are_not_shown_to_be_equal():
    same = difference("caught", results(hits(12, 12)), results(hits(12, 12)))
    assert same.low < -0.2 < 0.2 < same.high


@pytest.mark.parametrize(
    ("old", "new", "better", "said"),
    [
        ((hits(5, 30),), (hits(25, 30),), "new", 'new is better by "caught", "named".'),
        (([], hits(0, 30)), ([], hits(20, 30)), "old", "for the 1 group scored"),
        ((hits(0, 9),), (hits(9, 9),), None, 'too few cases for "caught", "named".'),
        ((hits(15, 30),), (hits(17, 30),), None, "do not tell the two apart"),
        ((hits(10, 30), [0] * 30), (hits(16, 30), [0] * 30), None, "that may be luck"),
        ((hits(5, 30), hits(0, 30)), (hits(25, 30), hits(20, 30)), None, "old is better by"),
    ],
)
def test_a_model_is_better_only_beyond_luck_and_at_no_cost(old, new, better, said):
    found, sentence = verdict(results(*old), results(*new))
    assert (found, said in sentence) == (better, True), sentence
    assert sentence.startswith("Cannot tell") == (better is None)
