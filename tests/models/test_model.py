from dataclasses import replace

import numpy as np
import pytest

from regrasp.align.grid import hold_signals
from regrasp.core.errors import ProfileError, RegraspError, TooLittleDataError
from regrasp.models.ensemble import WEIGHTS_FILE
from regrasp.models.model import Model
from regrasp.models.training import train_model
from regrasp.profile.model import ModelSettings
from tests.models.examples import PROFILE, S, log_of

pytestmark = pytest.mark.slow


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
    alarms = model.replay(
        hold_signals(replace(log, streams={"/wrench": log.streams["/wrench"]}), PROFILE)
    ).alarms
    assert next(each.cause for each in alarms if each.time_ns > 4 * S) == "jam"


def test_without_labels_it_learns_what_is_usual(examples):
    usual = [replace(each, labels=()) for each in examples if len(each.labels) == 1]
    model = train_model(usual, PROFILE)
    assert not model.card.supervised
    alarms = model.predict(log_of(100, "jam")).alarms
    assert [each.cause for each in alarms if 4 * S < each.time_ns < 5 * S] == ["unknown"]


def test_families_that_cannot_be_chosen_are_not_fitted_and_the_model_is_the_same(model, examples):
    assert "neighbours" not in [row.name for row in model.card.candidates]
    assert any("not fitted" in limit and "neighbours" in limit for limit in model.card.limits)
    named = PROFILE.model.model_copy(update={"families": ("network", "linear", "neighbours")})
    compared = train_model(examples, PROFILE.model_copy(update={"model": named}))
    log = log_of(100, "jam")
    assert model.predict(log).alarms
    assert model.predict(log).alarms == compared.predict(log).alarms

    rows = {row.name: row for row in compared.card.candidates}
    assert {"network", "linear", "neighbours"} <= rows.keys()
    rows.pop("the blend", None)
    assert sum(row.weight for row in rows.values()) == pytest.approx(1)
    assert max(rows.values(), key=lambda row: row.weight).merit > rows["neighbours"].merit


def test_the_same_seed_gives_the_same_model_and_another_seed_another(examples):
    def scores(seed):
        settings = ModelSettings(seed=seed, families=("forest", "linear", "neighbours"))
        model = train_model(examples[:24], PROFILE.model_copy(update={"model": settings}))
        return model.predict(log_of(100, "jam")).score.tolist()

    assert scores(0) == scores(0) != scores(1)


def test_a_saved_model_gives_the_same_alarms_and_a_damaged_one_a_sentence(model, tmp_path):
    model.save(tmp_path)
    log = log_of(100, "drop")
    assert Model.load(tmp_path).predict(log).alarms == model.predict(log).alarms
    (tmp_path / WEIGHTS_FILE).write_bytes(b"cut")
    with pytest.raises(RegraspError, match="Train it again"):
        Model.load(tmp_path)


def test_too_few_episodes_or_a_mistyped_command_say_so(examples):
    with pytest.raises(TooLittleDataError, match="at least 4 episodes"):
        train_model(examples[:3], PROFILE)
    settings = PROFILE.model.model_copy(update={"commands": ("/command:z",)})
    with pytest.raises(ProfileError, match=r"/command:position\.z"):
        train_model(examples, PROFILE.model_copy(update={"model": settings}))
