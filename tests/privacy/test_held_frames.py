"""Each frame meets its own detections, however late those come."""

import pytest

from regrasp.deidentify import held_frames
from regrasp.deidentify.detect import Detectors
from tests.privacy.scenes import FACES_ONLY, room, timed

SMALL, LARGE = room(16, 16), room(48, 48)


@pytest.mark.parametrize(
    ("pictures", "reads"),
    [([SMALL] * 90, 1), ([LARGE] * 30, 2), ([SMALL] * 70 + [LARGE] * 20 + [SMALL], 2)],
    ids=["small", "large", "growing"],
)
def test_frames_are_read_once_unless_too_large_to_wait(monkeypatch, pictures, reads):
    monkeypatch.setattr(held_frames, "MOST_PIXELS_HELD", 80 * 16 * 16)
    frames, readers = timed(pictures, step_ns=10**7), []

    def read():
        readers.append(iter(frames))
        return readers[-1]

    pairs = held_frames.with_detections(read, lambda frame: frame, Detectors(FACES_ONLY))
    times_ns = [(frame.log_time_ns, found.time_ns) for frame, found in pairs]
    assert times_ns == [(frame.log_time_ns, frame.log_time_ns) for frame in frames]
    assert len(readers) == reads
