"""What each step is taught as."""

from dataclasses import replace

import pytest

from regrasp.models.segments import SegmentKind, segments_of, trusted_truth
from tests.models.examples import S, example


@pytest.mark.parametrize(("was_answered", "untaught_s"), [(True, 0.5), (False, 2)])
def test_work_is_clean_until_shortly_before_a_failure_that_starts_a_recovery(
    was_answered, untaught_s
):
    failed = example(6)
    if not was_answered:
        labels = [label for label in failed.labels if not label.kind.startswith("recovery")]
        failed = replace(failed, labels=tuple(labels))
    truth = trusted_truth(failed, ())
    [work] = [
        segment for segment in segments_of(failed, truth) if segment.kind is SegmentKind.WORKING
    ]
    before_s = (truth.failures[0].onset_ns - failed.signals.time_ns[work.steps]) / S
    assert before_s[before_s > 0].min() == pytest.approx(untaught_s, abs=0.06)
