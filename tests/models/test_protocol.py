import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from regrasp.core.records import Episode, Example, Label
from regrasp.evaluation.metrics import measure
from regrasp.evaluation.protocol import score_episode
from regrasp.models.interface import Prediction
from regrasp.releases.windows import Windows
from regrasp_runtime.alarms import Alarm
from tests.models.examples import S
from tests.models.robots import example_of

LABELS = (
    Label("phase", "approach", 0, 4 * S),
    Label("phase", "lift", 5 * S, 9 * S),
    Label("phase", "stopped", 9 * S, 20 * S),
    Label("failure", "slip", 8 * S, 8 * S),
)


def figures(alarms, peak_s=7.9):
    time_ns = np.arange(200) * S // 10
    score = np.where(time_ns == round(peak_s * S), 0.9, np.where(time_ns < 4 * S, 0.3, 0.1))
    raised = tuple(Alarm(round(at_s * S), 0.9, cause) for at_s, cause in alarms)
    example = Example(
        Episode("e", "l", "l", 0, 20 * S, "day", "test"),
        example_of(0, {"a:x": score}, 10).signals,
        LABELS,
    )
    return measure([[score_episode(example, Prediction(time_ns, score, raised), ["stopped"])]])


@pytest.mark.parametrize(
    ("alarms", "caught", "named", "false_share"),
    [
        ([(6, "jam"), (9, "slip")], 1, 1, 0),
        ([(6, "slip"), (9, "jam")], 1, 0, 0),
        ([(5.9, "slip"), (9.1, "slip")], 0, 0, 0),
        ([(3, "slip")], 0, 0, 1),
    ],
)
def test_an_alarm_counts_from_2_s_before_to_1_s_after(alarms, caught, named, false_share):
    found = figures(alarms)
    assert (found.caught.value, found.named.value) == (caught, named)
    assert found.false_alarm_share.value == false_share


def test_a_score_after_the_onset_earns_nothing():
    assert (figures([], peak_s=8).auroc.value, figures([], peak_s=8.1).auroc.value) == (1, 0)


def test_alarms_while_stopped_are_counted_apart():
    found = figures([(15, "slip")])
    assert found.false_alarms_per_hour.value == 0
    assert found.alarms_after_per_hour.value == pytest.approx(3600 / 11, rel=0.01)
    assert found.alarms_outside_per_hour.value == 0
    assert figures([(4.5, "slip")]).alarms_outside_per_hour.value == pytest.approx(3600 / 0.9)


def test_a_late_alarm_notices_a_failure_and_an_early_one_is_false():
    late, early = figures([(12, "slip")]), figures([(5.5, "slip")])
    assert (late.caught.value, late.noticed.value, late.early_alarm_share.value) == (0, 1, 0)
    assert (early.caught.value, early.noticed.value, early.early_alarm_share.value) == (0, 0, 1)


def test_windows_are_the_episodes_steps_and_mark_where_a_failure_begins(examples, tmp_path):
    windows = Windows(examples[5:7], seconds=1, cache_file=tmp_path / "cache")
    first, second = (each.signals.last for each in examples[5:7])
    assert len(windows) == len(first) + len(second) - 2 * 19
    np.testing.assert_array_equal(windows[len(windows) - 1].signals, np.float32(second[-20:]))
    batch = next(iter(DataLoader(windows, batch_size=len(windows))))
    assert batch.failure.sum() == 20
    assert torch.equal(batch.signals[3], torch.from_numpy(first[3:23]).float())
