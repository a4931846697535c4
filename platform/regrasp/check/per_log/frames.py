"""Camera frames that are blank, frozen or dropped."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from regrasp.check.log import Channel, CheckedLog, MotionEvidence, Stream
from regrasp.check.per_log.calibration import cameras_of
from regrasp.check.runs import bursts_of
from regrasp.core.arrays import BoolArray
from regrasp.core.records import Finding, Severity
from regrasp.core.roles import IMAGE_ROLES, Role
from regrasp.core.series import rows_between, runs
from regrasp.core.units import NS_PER_S

FIGURES = ("brightness", "contrast", "motion")
FLAT = 1e-6
BLACK, WHITE, SENSOR_NOISE = 0.03, 0.97, 0.02
FADED_SHARE = 0.1
EIGHT_BIT_STEP = 1 / 255
CODING_NOISE = EIGHT_BIT_STEP / 4
FEWEST_FROZEN = 4
FRAMES_AROUND = 5
ABRUPT_SHARE = 0.3
JUMP = 2.5
NEARLY_ALWAYS = 0.9
FAST_SHARE_OF_FROZEN = 0.5
FEWEST_FRAMES = 20
STEADY_SHARE = 0.75
PERIOD_TOLERANCE = 0.25
MOST_PERIODS_MISSED = 20
"""A longer interval is a gap, and a finding of that kind."""
LOST_SHARE_TO_WARN, LOST_SHARE_TO_QUARANTINE = 0.02, 0.3
FEWEST_LOST = 3
SINGLE_PERIOD = 1.5
"""An interval of fewer periods than this lacks no frame."""


def find_blank_frames(checked: CheckedLog) -> Iterator[Finding]:
    """Frames of one shade. A grey one may be a camera against a wall, and is only a warning."""
    for camera in _cameras(checked):
        brightness = camera.channels["brightness"]
        time_ns = brightness.time_ns
        for first, last, count in bursts_of(_is_blank(camera), time_ns, NS_PER_S // 2):
            level = float(np.median(brightness.values[first : last + 1]))
            shade = "black" if level < BLACK else "white" if level > WHITE else "one shade"
            seconds = count * (time_ns[-1] - time_ns[0]) / max(len(time_ns) - 1, 1) / NS_PER_S
            is_outage = shade != "one shade" and seconds >= checked.profile.checks.outage_s
            message = (
                f"{count} of {last - first + 1} frames are {shade}. "
                "Look at the lens cap, the light and the exposure."
            )
            span = int(time_ns[first]), int(time_ns[last])
            severity: Severity = "error" if is_outage else "warning"
            yield Finding("blank_frames", severity, message, camera.name, *span, count)


def find_frozen_frames(checked: CheckedLog) -> Iterator[Finding]:
    """Identical frames. A simulated camera has no noise, so a still scene must be ruled out."""
    robot = MotionEvidence(checked.streams)
    for camera in _cameras(checked):
        motion = camera.channels["motion"]
        is_fast = cache(partial(robot.is_fast, motion.time_ns))
        for first, last in runs((motion.values == 0) & ~_is_blank(camera)):
            rows = slice(first, last + 1)
            if checked.is_media_alone and not _interrupts_motion(motion, rows):
                continue
            if last - first + 1 >= FEWEST_FROZEN and _is_frozen(motion, rows, robot, is_fast):
                # A camera without noise may show the same picture from two places.
                is_doubtful = not np.delete(motion.values, rows).all() and not _jumps(motion, rows)
                span = _span_of(motion, rows)
                seconds = (span[1] - span[0]) / NS_PER_S
                is_outage = seconds >= checked.profile.checks.outage_s
                severity: Severity = "error" if is_outage and not is_doubtful else "warning"
                message = (
                    f"The same picture for {seconds:.3g} s. The driver repeats its last frame: "
                    "look at its connection to the camera."
                )
                yield Finding("frozen", severity, message, camera.name, *span, seconds)


def _is_frozen(
    motion: Channel, rows: slice, robot: MotionEvidence, is_fast: Callable[[], BoolArray]
) -> bool:
    """Whether the picture jumps to catch up, or elsewhere changes whenever the robot moves."""
    span = _span_of(motion, rows)
    _, jump, around = _surroundings(motion, rows)
    if not len(around):
        return robot.moves(*span)
    if robot.stops_for(*span):
        return False
    if _jumps(motion, rows):
        return True
    if len(jump) and jump[0] <= np.median(around):
        return False  # It had nothing to catch up with.
    fast = is_fast()
    elsewhere = np.delete(motion.values, rows)[np.delete(fast, rows)]
    follows_robot = len(elsewhere) >= FEWEST_FROZEN and np.mean(elsewhere != 0) >= NEARLY_ALWAYS
    fewest_fast = max(FEWEST_FROZEN, FAST_SHARE_OF_FROZEN * len(fast[rows]))
    return bool(follows_robot and np.count_nonzero(fast[rows]) >= fewest_fast)


def _interrupts_motion(motion: Channel, rows: slice) -> bool:
    """Whether the scene moves on both sides. A still one is coded as one picture over and over."""
    before, _, around = _surroundings(motion, rows)
    sides = before, around[len(before) :]
    return all(len(side) and np.median(side) > CODING_NOISE for side in sides)


def _jumps(motion: Channel, rows: slice) -> bool:
    """Whether the picture stops abruptly, and then makes up for it in one frame."""
    before, jump, around = _surroundings(motion, rows)
    is_abrupt = not len(before) or before[-1] >= ABRUPT_SHARE * before.max()
    keeps_changing = len(around) and around.all()
    return bool(is_abrupt and keeps_changing and len(jump) and jump[0] > JUMP * np.median(around))


def _surroundings(motion: Channel, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The motion before some frames, in the one after them, and on both sides but for that one."""
    before = motion.values[max(rows.start - FRAMES_AROUND, 1) : rows.start]
    jump, after = np.split(motion.values[rows.stop : rows.stop + 1 + FRAMES_AROUND], [1])
    return before, jump, np.concatenate([before, after])


def _span_of(motion: Channel, rows: slice) -> tuple[int, int]:
    """From the frame that is repeated to its last repeat."""
    return int(motion.time_ns[max(rows.start - 1, 0)]), int(motion.time_ns[rows.stop - 1])


def _cameras(checked: CheckedLog) -> Iterator[Stream]:
    for camera in checked.with_role(*IMAGE_ROLES):
        figures = [camera.channels.get(name) for name in FIGURES]
        if all(figures) and len({len(figure.values) for figure in figures if figure}) == 1:
            yield camera


def _is_blank(camera: Stream) -> BoolArray:
    """Depth and thermal images use little of their type's range, so only flat ones are blank."""
    brightness, contrast = (camera.channels[name].values for name in FIGURES[:2])
    blank: BoolArray = contrast < FLAT
    if camera.role is Role.RGB:
        is_extreme = ((brightness < BLACK) | (brightness > WHITE)) & (contrast < SENSOR_NOISE)
        has_faded = contrast < FADED_SHARE * np.nanmax(contrast, initial=0)
        is_dark_throughout = np.nanmax(brightness + contrast, initial=0) < 4 * EIGHT_BIT_STEP
        blank |= (has_faded & (is_extreme | (contrast < EIGHT_BIT_STEP))) | is_dark_throughout
    return blank


def find_lost_frames(checked: CheckedLog) -> Iterator[Finding]:
    """Dropped frames, judged by the camera's own frame rate or by its `camera_info`."""
    infos = checked.with_role(Role.CALIBRATION)
    announced = {camera: info for info in infos for camera in cameras_of(checked, info)}
    for camera in checked.with_role(*IMAGE_ROLES):
        if len(camera.time_ns) < FEWEST_FRAMES:
            continue
        span = camera.span_ns
        missed = _missed_frames(camera)
        lost = int(missed.sum())
        if lost:
            rows = np.flatnonzero(missed)
            span = int(camera.time_ns[rows[0]]), int(camera.time_ns[rows[-1] + 1])
        elif camera in announced:
            lost = len(announced[camera].time_ns[rows_between(announced[camera].time_ns, *span)])
            lost -= len(camera.time_ns)
        due = lost + len(camera.time_ns)
        if lost >= max(FEWEST_LOST, LOST_SHARE_TO_WARN * due):
            # A file's rate may vary, as a camera's does in dim light.
            spoils = missed.sum() > LOST_SHARE_TO_QUARANTINE * due and not checked.is_media_alone
            severity: Severity = "error" if spoils else "warning"
            message = (
                f"{lost} of {due} frames are missing. Lower the resolution, compress the images, "
                "or give the recorder a larger buffer."
            )
            yield Finding("frame_count", severity, message, camera.name, *span, lost)


def _missed_frames(camera: Stream) -> np.ndarray:
    """The frames missing after each one. A camera without a steady rate misses none."""
    stamp_ns = camera.series[0].stamp_ns
    is_stamped = len(stamp_ns) == len(camera.time_ns) and (np.diff(stamp_ns) > 0).all()
    intervals = np.diff(stamp_ns if is_stamped else camera.time_ns)
    periods = intervals / np.quantile(intervals, 0.25)
    single = periods[periods < SINGLE_PERIOD]
    periods /= np.median(single) if len(single) else np.nan
    if not np.mean(np.abs(periods - np.round(periods)) < PERIOD_TOLERANCE) > STEADY_SHARE:
        return np.zeros(len(intervals))
    # A frame that is only late is followed by one that comes early.
    late = np.append(periods[1:] < 1 - PERIOD_TOLERANCE * 2, False)
    return np.where(late | (periods > MOST_PERIODS_MISSED), 0, np.maximum(np.round(periods) - 1, 0))
