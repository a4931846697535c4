"""With no setting, the same training learns failures of every kind."""

from dataclasses import replace

import numpy as np
import pytest

from regrasp.evaluation.evaluate import evaluate, score_example
from regrasp.evaluation.metrics import measure
from regrasp.label.labeller.labeller import Labeller
from regrasp.models.training import train_model
from tests.models.robots import (
    S,
    example_of,
    flight,
    hit,
    profile_at,
    shift_of_work,
    skin,
    worn_run,
)

pytestmark = pytest.mark.slow


def scores_of(model, examples):
    return measure([[score_example(model, example, ()) for example in examples]])


@pytest.fixture(scope="module")
def pilot():
    return train_model([flight(n, fails=n >= 3) for n in range(24)], profile_at(10))


def test_a_lasting_fault_that_has_only_an_onset_is_noticed_and_stays_alarming(pilot):
    shares = []
    for example in map(flight, range(100, 120)):
        prediction, onset_ns = pilot.replay(example.signals), example.labels[0].start_ns
        is_above = prediction.score > pilot.card.threshold.score
        shares.append(is_above[prediction.time_ns > onset_ns + 6 * S].mean())
    assert min(shares) > 0
    assert np.mean(shares) > 0.6
    clean = scores_of(pilot, [flight(n, fails=False) for n in range(200, 240)])
    assert clean.false_alarm_share.value <= 0.2


def test_each_command_is_paired_with_its_response(pilot):
    pairs = {
        (pilot.channels[x.command], pilot.channels[x.response]) for x in pilot.inputs.differences
    }
    assert pairs == {("/roll:commanded", "/roll:measured"), ("/pitch:commanded", "/pitch:measured")}


def test_with_few_clean_episodes_the_time_before_failures_sets_the_threshold(pilot):
    threshold = pilot.card.threshold
    assert (threshold.calibrated_on, threshold.cases) == ("stretches of failure-free work", 24)
    assert any("4.0% of stretches of about" in limit for limit in pilot.card.limits)


def test_a_fault_that_is_there_for_the_whole_log_is_learned():
    model = train_model([worn_run(n, n // 6 % 2) for n in range(48)], profile_at(25))
    found = scores_of(model, [worn_run(n, n % 2) for n in range(100, 160)])
    assert found.auroc.value > 0.95
    assert (found.caught, found.delay_s) == (None, None)


def test_logs_of_fifteen_rows_are_named_by_the_last_alarm():
    model = train_model([hit(n) for n in range(120)], profile_at(48))
    found = scores_of(model, [hit(n) for n in range(200, 300)])
    assert found.named.value >= 0.9
    assert found.false_alarm_share.value <= 0.2


def test_two_logs_of_an_hour_are_enough_and_work_after_a_brief_failure_is_clean():
    train, test = [shift_of_work(0), shift_of_work(1)], shift_of_work(2)
    model = train_model(train, profile_at(5))
    onsets_ns = np.array([label.start_ns for label in test.labels])
    alarms_ns = np.array([alarm.time_ns for alarm in model.replay(test.signals).alarms])
    assert (np.abs(alarms_ns[:, None] - onsets_ns).min(axis=1) > 5 * S).sum() <= 2
    scores = evaluate(model, train, [test]).against_labels
    assert scores.model.overall.caught.value == scores.forest.overall.caught.value == 1


@pytest.fixture(scope="module")
def skins():
    return [skin(number) for number in range(24)]


def test_a_slip_in_the_last_of_2000_taxels_is_caught_where_training_had_none(skins):
    model = train_model(skins, profile_at(10, families=["forest", "linear"]))
    slipping = skin(54)
    alarm = next(x for x in model.replay(slipping.signals).alarms if x.cause == "slip")
    assert 0 <= alarm.time_ns - slipping.labels[0].start_ns <= S
    assert alarm.channels[0] in [f"/skin:taxel_{taxel}" for taxel in range(1954, 1958)]
    assert any("as the mean and extremes of" in limit for limit in model.card.limits)


def test_the_labeller_finds_that_slip_too(skins):
    labeller, slipping = Labeller.fit(skins), skin(54)
    [found] = labeller.label(slipping.signals, "1")
    assert found.value == "slip"
    assert found.start_ns == pytest.approx(slipping.labels[0].start_ns, abs=S / 2)
    assert [label.value for label in labeller.label(skin(48).signals, "1")] == ["none"]


def test_without_labels_a_shift_from_the_logs_own_level_is_noticed():
    def pump(number, leak):
        example, random = worn_run(number, False), np.random.default_rng(number)
        flow = random.uniform(20, 120) + random.normal(0, 0.5, 250) - leak * (np.arange(250) > 180)
        values = np.column_stack([flow, example.signals.last[:, 1]]).astype(np.float32)
        signals = replace(example.signals, last=values, low=values, high=values)
        return replace(example, signals=signals, labels=())

    model = train_model(
        [pump(n, 0) for n in range(24)], profile_at(25, families=["shift", "neighbours"])
    )
    for leak, least, most in (2, 0.9, 1), (0, 0, 0.05):
        scores = [model.replay(pump(n, leak).signals).score[200:] for n in range(100, 110)]
        assert least <= np.mean(np.array(scores) > model.card.threshold.score) <= most


def test_without_labels_spikes_of_noise_are_not_taken_for_lurking_failures():
    def swing(number, push=0):
        random, time_s = np.random.default_rng(number), np.arange(160) / 20
        values = np.sin(np.outer(time_s, np.arange(1, 7) / 3) + np.arange(6))
        values += random.normal(0, 0.05, 6) + random.normal(0, 0.1, values.shape)
        values[100:120, 2] += push
        columns = {f"/wrench:f.{axis}": own for axis, own in enumerate(values.T)}
        return replace(example_of(number, columns, 20), labels=())

    model = train_model([swing(number) for number in range(36)], profile_at(20))
    for push, least, most in (1.5, 0.9, 1), (0, 0, 0.15):
        alarmed = [bool(model.replay(swing(n, push).signals).alarms) for n in range(100, 160)]
        assert least <= np.mean(alarmed) <= most
