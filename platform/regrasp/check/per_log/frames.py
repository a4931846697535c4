"""Cameras that show nothing, or repeat one picture."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from regrasp.check.log import Channel, CheckedLog, Stream
from regrasp.check.motion import MotionEvidence
from regrasp.check.runs import bursts_of
from regrasp.core.arrays import BoolArray
from regrasp.core.records import Finding, Severity
from regrasp.core.roles import IMAGE_ROLES, Role
from regrasp.core.series import runs
from regrasp.core.units import NS_PER_S

FIGURES = ("brightness", "contrast", "motion")
FLAT = 1e-6
BLACK, WHITE, SENSOR_NOISE = 0.03, 0.97, 0.02
FADED_SHARE = 0.1
EIGHT_BIT_STEP = 1 / 255
FEWEST_FROZEN = 4
FRAMES_AROUND = 5
ABRUPT_SHARE = 0.3
JUMP = 2.5
NEARLY_ALWAYS = 0.9
BRISK_SHARE_OF_FROZEN = 0.5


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
    """Identical frames, where the scene cannot have stood still. Only simulated ones ever do."""
    robot = MotionEvidence(checked.streams)
    for camera in _cameras(checked):
        motion = camera.channels["motion"]
        is_brisk = cache(partial(robot.is_brisk, motion.time_ns))
        for first, last in runs((motion.values == 0) & ~_is_blank(camera)):
            rows = slice(first, last + 1)
            if last - first + 1 >= FEWEST_FROZEN and _is_frozen(motion, rows, robot, is_brisk):
                # A camera without noise may show the same picture from two places.
                is_doubtful = not np.delete(motion.values, rows).all() and not _leaps(motion, rows)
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
    motion: Channel, rows: slice, robot: MotionEvidence, is_brisk: Callable[[], BoolArray]
) -> bool:
    """Whether the picture leaps to catch up, or elsewhere changes whenever the robot moves."""
    span = _span_of(motion, rows)
    _, leap, around = _surroundings(motion, rows)
    if not len(around):
        return robot.moves(*span)
    if robot.stops_for(*span):
        return False
    if _leaps(motion, rows):
        return True
    if len(leap) and leap[0] <= np.median(around):
        return False  # It had nothing to catch up with.
    brisk = is_brisk()
    elsewhere = np.delete(motion.values, rows)[np.delete(brisk, rows)]
    follows_robot = len(elsewhere) >= FEWEST_FROZEN and np.mean(elsewhere != 0) >= NEARLY_ALWAYS
    fewest_brisk = max(FEWEST_FROZEN, BRISK_SHARE_OF_FROZEN * len(brisk[rows]))
    return bool(follows_robot and np.count_nonzero(brisk[rows]) >= fewest_brisk)


def _leaps(motion: Channel, rows: slice) -> bool:
    """Whether the picture stops abruptly, and then makes up for it in one frame."""
    before, leap, around = _surroundings(motion, rows)
    is_abrupt = not len(before) or before[-1] >= ABRUPT_SHARE * before.max()
    is_lively = len(around) and around.all()
    return bool(is_abrupt and is_lively and len(leap) and leap[0] > JUMP * np.median(around))


def _surroundings(motion: Channel, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The motion before some frames, in the one after them, and on both sides but for that one."""
    before = motion.values[max(rows.start - FRAMES_AROUND, 1) : rows.start]
    leap, after = np.split(motion.values[rows.stop : rows.stop + 1 + FRAMES_AROUND], [1])
    return before, leap, np.concatenate([before, after])


def _span_of(motion: Channel, rows: slice) -> tuple[int, int]:
    """From the frame that is repeated to its last repeat."""
    return int(motion.time_ns[max(rows.start - 1, 0)]), int(motion.time_ns[rows.stop - 1])


def _cameras(checked: CheckedLog) -> Iterator[Stream]:
    for camera in checked.with_role(*IMAGE_ROLES):
        figures = [camera.channels.get(name) for name in FIGURES]
        if all(figures) and len({len(each.values) for each in figures if each}) == 1:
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
