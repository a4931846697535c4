from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from regrasp.core.labels.truth import truth_of
from regrasp.core.records import Label
from regrasp.evaluation.baseline import fit_baseline, window_statistics
from regrasp.evaluation.evaluate import FOREST_LEAF_STEPS, evaluate
from regrasp.evaluation.gates import skill_gate
from regrasp.evaluation.leakage import leaks_in
from regrasp.evaluation.metrics import measure
from regrasp.evaluation.protocol import score_episode
from regrasp.evaluation.record import Estimate
from regrasp.models.interface import Prediction
from regrasp.profile.model import ModelSettings
from regrasp_runtime.alarms import Alarm
from tests.models.examples import example
from tests.models.robots import S, example_of

pytestmark = pytest.mark.slow

YEAR_NS = 365 * 86_400 * S


def test_a_stray_message_a_year_later_does_not_dilute_the_rate_of_false_alarms():
    """The grid runs on for 10 s into the silence, and has one step for the stray message."""
    clean = example_of(0, {"a:x": np.arange(221.0)}, 10)
    time_ns, age_s = clean.signals.time_ns.copy(), clean.signals.age_s.copy()
    time_ns[-1], age_s[120:-1, 0] = YEAR_NS, np.arange(1, 101) / 10 + 1e-5
    stray = replace(
        clean,
        episode=replace(clean.episode, end_ns=YEAR_NS),
        signals=replace(clean.signals, time_ns=time_ns, age_s=age_s),
    )
    prediction = Prediction(time_ns, np.zeros(221), (Alarm(5 * S, 1, "jam"),))
    rate = measure([[score_episode(stray, prediction, ())]]).false_alarms_per_hour
    assert rate.value == pytest.approx(300, rel=0.05)


def plain(number, steps=40, level=0.0):
    noise = np.random.default_rng(number).normal(level, 1, steps)
    return example_of(number, {"a:x": noise}, 10, [("jam", None)] * (number // 6 % 2))


def by_day(number):
    return replace(plain(number), labels=plain(number % 2 * 6).labels)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (plain, []),
        (lambda n: plain(n, level=n // 6 % 2 * 2), ["first second"]),
        (lambda n: plain(n, steps=40 + n % 5 - n // 6 % 2 * 10), ["length"]),
        (by_day, ["group"]),
    ],
    ids=["none", "start", "length", "day"],
)
def test_each_leak_is_named_and_no_other(make, expected):
    warnings = leaks_in(map(make, range(72)), ())
    assert len(warnings) == len(expected)
    assert all(f"episode's {word}" in text for word, text in zip(expected, warnings, strict=True))


def test_the_forest_catches_collisions_among_idle_time_and_harmless_contacts():
    def cycle(number):
        random, onset = np.random.default_rng(number), 60 + number % 50
        force, fails = random.normal(0, 0.3, 1000), number // 6 % 2
        force[30:36] += random.uniform(1, 3)
        force[onset : onset + 6] += random.uniform(3, 5) * fails
        force[150:] += random.normal(0, 3, 850)
        made = example_of(number, {"a:x": force}, 20, [("collision", onset / 20)] * fails)
        phases = Label("phase", "carry", 0, 7 * S), Label("phase", "stopped", 7 * S, 50 * S)
        return replace(made, labels=(*made.labels, *phases))

    features, settings = partial(window_statistics, channels=["a:x"]), ModelSettings()
    forest = fit_baseline(
        [*map(cycle, range(72))], features, settings, leaf_steps=FOREST_LEAF_STEPS
    )
    held_out = map(cycle, range(100, 160))
    found = measure(
        [[score_episode(x, forest.replay(x.signals), settings.idle_phases) for x in held_out]]
    )
    assert found.caught.value >= 0.9
    assert found.false_alarm_share.value <= 0.15


def test_the_forest_catches_most_real_failures_on_days_that_it_has_not_seen(public_data):
    from benchmarks.real_sets import kitting

    real = kitting(public_data / "failures")
    examples = [x for x in real.examples if truth_of(x, ())]
    days, settings = sorted({x.episode.group for x in examples}), real.profile.model
    features, folds = partial(window_statistics, channels=examples[0].signals.channels), []
    for held_out in (days[::2], days[1::2]):
        train = [x for x in examples if x.episode.group not in held_out]
        forest = fit_baseline(train, features, settings, leaf_steps=FOREST_LEAF_STEPS)
        test = [x for x in examples if x.episode.group in held_out]
        folds.append(
            [score_episode(x, forest.replay(x.signals), settings.idle_phases) for x in test]
        )
    assert measure(folds).caught.value >= 0.7
    assert measure(folds).false_alarm_share.value <= 0.1


@pytest.fixture(scope="module")
def evaluation(model, examples):
    return evaluate(model, examples, [example(index) for index in range(96, 120)])


def with_aurocs(evaluation, own, clock, cases=24):
    changed = evaluation.model_dump()
    for detector, (value, low) in {"model": own, "elapsed_time": (clock, 0)}.items():
        estimate = Estimate(value=value, low=low, high=1, cases=cases)
        overall = changed["against_labels"][detector]["overall"]
        overall |= {name: estimate for name in overall if name.endswith("auroc")}
    return type(evaluation).model_validate(changed)


def test_a_model_must_beat_chance_and_elapsed_time_by_more_than_luck(evaluation):
    assert skill_gate(evaluation).passed
    assert skill_gate(with_aurocs(evaluation, (0.9, 0.7), clock=0.95)).passed is False
    assert skill_gate(with_aurocs(evaluation, (0.45, 0.3), clock=0.4)).passed is False
    assert skill_gate(with_aurocs(evaluation, (0.6, 0.4), clock=0.5)).passed is False
    assert skill_gate(with_aurocs(evaluation, (1, 0.4), clock=0.5, cases=4)).passed is None
    assert skill_gate(evaluation.model_copy(update={"against_labels": None})).passed is None
