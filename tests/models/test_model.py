from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier

from regrasp.errors import ProfileError, RegraspError, TooLittleDataError
from regrasp.models.model import WEIGHTS_FILE, Model
from regrasp.models.network import trees
from regrasp.models.network.calibration import conformal_limit
from regrasp.models.training import train_model
from tests.models.examples import PROFILE, S, log_of


@pytest.mark.parametrize(
    ("cause", "driver", "recovery"),
    [("jam", "/wrench:force.z", "back_off"), ("drop", "/tactile:left", None)],
)
def test_an_alarm_gives_the_cause_its_channel_and_what_has_worked(model, cause, driver, recovery):
    alarm = next(each for each in model.predict(log_of(100, cause)).alarms if each.time_ns > 4 * S)
    assert alarm.time_ns < 4.2 * S
    assert (alarm.cause, alarm.channels[0], alarm.recovery) == (cause, driver, recovery)


def test_a_failure_unlike_any_known_is_called_unknown(model):
    alarm = next(
        each for each in model.predict(log_of(100, "rattle")).alarms if each.time_ns > 4 * S
    )
    assert (alarm.cause, alarm.channels[0]) == ("unknown", "/wrench:force.x")


def test_few_clean_runs_raise_an_alarm(model):
    assert sum(bool(model.predict(log_of(200 + n, None)).alarms) for n in range(40)) <= 6


def test_no_score_depends_on_what_comes_later(model):
    clean, jammed = (model.predict(log_of(100, cause)) for cause in (None, "jam"))
    before = clean.time_ns <= 4 * S
    np.testing.assert_array_equal(clean.score[before], jammed.score[before])
    assert jammed.score[~before].min() > clean.score.max()


def test_it_still_names_a_jam_without_its_tactile_sensor(model):
    log = log_of(100, "jam")
    alarms = model.predict(replace(log, streams={"/wrench": log.streams["/wrench"]})).alarms
    assert next(each.cause for each in alarms if each.time_ns > 4 * S) == "jam"


def test_without_labels_it_learns_what_is_usual(examples):
    usual = [replace(each, labels=()) for each in examples if len(each.labels) == 1]
    model = train_model(usual, PROFILE, distributed=False)
    assert not model.card.supervised
    alarms = model.predict(log_of(100, "jam")).alarms
    assert [each.cause for each in alarms if 4 * S < each.time_ns < 5 * S] == ["unknown"]


def test_the_conformal_limit_holds_its_rate():
    peaks = torch.from_numpy(np.random.default_rng(0).exponential(size=(4000, 60)))
    exceeded = [row[-1] > conformal_limit(row[:-1], 0.05)[0] for row in peaks]
    assert np.mean(exceeded) == pytest.approx(0.05, abs=0.01)


def test_forests_vote_as_scikit_learn_does():
    random = np.random.default_rng(0)
    rows = random.normal(size=(600, 12)).astype(np.float32)
    classes = np.select([rows[:, 0] > 0.5, rows[:, 5] < -1], [2, 3], 0)
    forests = trees.Forests(members=2, causes=2)
    forests.grow(1, rows, classes, seed=3)
    limits = {"max_depth": trees.DEPTH, "max_leaf_nodes": trees.LEAVES, "random_state": 3}
    oracle = RandomForestClassifier(
        trees.TREES, min_samples_leaf=trees.LEAST_ROWS_PER_LEAF, **limits
    )
    expected = oracle.fit(rows, classes).predict_proba(rows)[:, 1:]
    votes = forests(torch.from_numpy(rows))[1, :, 1:].exp() - trees.DOUBT
    np.testing.assert_allclose(votes, expected, atol=1e-5)


def test_a_member_alone_reads_as_it_does_among_the_others(model):
    values = torch.linspace(0, 9, 3 * 40 * len(model.channels)).view(3, 40, -1).sin()
    together = model.network.read(*values).detectors
    torch.testing.assert_close(model.network.member(2).read(*values).detectors, together[2:3])


def test_the_gradient_is_that_of_autograd(model):
    classifier, shape = model.network.classifier, model.network.shape
    inputs = torch.linspace(-2, 2, shape.channels * shape.timing.features).view(shape.channels, -1)
    (expected,) = torch.autograd.grad(
        classifier(inputs.requires_grad_()[None])[..., 0].sum(), inputs
    )
    torch.testing.assert_close(classifier.gradient(inputs), expected)


def test_a_saved_model_gives_the_same_alarms_and_a_damaged_one_a_sentence(model, tmp_path):
    model.save(tmp_path)
    log = log_of(100, "drop")
    assert Model.load(tmp_path).predict(log).alarms == model.predict(log).alarms
    (tmp_path / WEIGHTS_FILE).write_bytes(b"cut")
    with pytest.raises(RegraspError, match="Train it again"):
        Model.load(tmp_path)


def test_too_few_episodes_or_a_mistyped_command_say_so(examples):
    with pytest.raises(TooLittleDataError, match="at least 4 episodes"):
        train_model(examples[:3], PROFILE, distributed=False)
    settings = PROFILE.model.model_copy(update={"commands": ("/command:z",)})
    with pytest.raises(ProfileError, match=r"/command:position\.z"):
        train_model(examples, PROFILE.model_copy(update={"model": settings}), distributed=False)
