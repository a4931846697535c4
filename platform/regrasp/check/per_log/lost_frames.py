"""Cameras that lose a frame here and there."""

from collections.abc import Iterator

import numpy as np

from regrasp.check.log import CheckedLog, Stream, rows_between
from regrasp.check.per_log.calibration import cameras_of
from regrasp.core.records import Finding
from regrasp.core.roles import IMAGE_ROLES, Role

FEWEST_FRAMES = 20
STEADY_SHARE = 0.75
ON_THE_BEAT = 0.25
MOST_BEATS_MISSED = 20
"""A longer interval is a gap, and a finding of that kind."""
LOST_SHARE_TO_WARN, LOST_SHARE_TO_QUARANTINE = 0.02, 0.3
FEWEST_LOST = 3


def find_lost_frames(checked: CheckedLog) -> Iterator[Finding]:
    """Frames missing here and there, by the camera's own beat or by its `camera_info`."""
    announced = {
        camera: info
        for info in checked.with_role(Role.CALIBRATION)
        for camera in cameras_of(checked, info)
    }
    for camera in checked.with_role(*IMAGE_ROLES):
        if len(camera.time_ns) < FEWEST_FRAMES:
            continue
        span = int(camera.time_ns[0]), int(camera.time_ns[-1])
        missed = _missed_beats(camera)
        lost = int(missed.sum())
        if lost:
            rows = np.flatnonzero(missed)
            span = int(camera.time_ns[rows[0]]), int(camera.time_ns[rows[-1] + 1])
        elif camera in announced:
            lost = len(announced[camera].time_ns[rows_between(announced[camera].time_ns, *span)])
            lost -= len(camera.time_ns)
        due = lost + len(camera.time_ns)
        if lost >= max(FEWEST_LOST, LOST_SHARE_TO_WARN * due):
            spoils = missed.sum() > LOST_SHARE_TO_QUARANTINE * due
            message = (
                f"{lost} of {due} frames are missing. Lower the resolution, compress the images, "
                "or give the recorder a larger buffer."
            )
            yield Finding(
                "frame_count", "error" if spoils else "warning", message, camera.name, *span, lost
            )


def _missed_beats(camera: Stream) -> np.ndarray:
    """The frames missing after each one. A camera without a steady beat misses none."""
    stamp_ns = camera.series[0].stamp_ns
    is_stamped = len(stamp_ns) == len(camera.time_ns) and (np.diff(stamp_ns) > 0).all()
    intervals = np.diff(stamp_ns if is_stamped else camera.time_ns)
    beats = intervals / np.quantile(intervals, 0.25)
    beats /= np.median(beats[beats < 1.5]) if (beats < 1.5).any() else np.nan
    if not np.mean(np.abs(beats - np.round(beats)) < ON_THE_BEAT) > STEADY_SHARE:
        return np.zeros(len(intervals))
    # A frame that is only late is followed by one that comes early.
    late = np.append(beats[1:] < 1 - ON_THE_BEAT * 2, False)
    return np.where(late | (beats > MOST_BEATS_MISSED), 0, np.maximum(np.round(beats) - 1, 0))
