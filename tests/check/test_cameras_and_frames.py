import numpy as np
import pyarrow as pa
import pytest

from regrasp.core.roles import Role
from tests.check.logs import arm_log, assert_span, edit, findings_of, only, stream, with_stream

CAMERA = "/camera/image"


def blank(log, brightness, contrast, start, end):
    log = edit(log, CAMERA, ["brightness"], lambda v: brightness, start, end)
    log = edit(log, CAMERA, ["contrast"], lambda v: contrast, start, end)
    return edit(log, CAMERA, ["motion"], lambda v: contrast, start, end)


def with_info(log, **changes):
    now = np.arange(0, 10, 1 / 30)
    values = {"width": 64, "height": 48, "k.0": 50.0} | changes
    columns = {name: np.full(len(now), value) for name, value in values.items()}
    return with_stream(log, "/camera/camera_info", stream(now, columns), Role.CALIBRATION)


def with_tf(spans, w=1.0):
    """A log with one message each 0.1 s for every edge, within its span of seconds."""
    rows = sorted((now, edge) for edge, span in spans.items() for now in np.arange(*span, 0.1))
    columns = {
        f"{edge}.rotation.{axis}": pa.array([value if owner == edge else None for _, owner in rows])
        for edge in spans
        for axis, value in zip("xyzw", (0.0, 0.0, 0.0, w), strict=True)
    }
    return with_stream(arm_log(), "/tf", stream([now for now, _ in rows], columns), Role.TF)


@pytest.mark.parametrize(
    ("brightness", "contrast", "severity"),
    [(0, 0, "error"), (0.01, 0.005, "error"), (1, 0, "error"), (0.5, 0, "warning")],
)
def test_blank_frames_are_counted(brightness, contrast, severity):
    found = only(findings_of(blank(arm_log(), brightness, contrast, 3, 5)), "blank_frames", CAMERA)
    assert (found.severity, found.value) == (severity, 60)
    assert_span(found, 3, 5)


def test_near_depth_is_dark_but_not_blank():
    log = blank(arm_log(), 0.005, 0.001, 0, 10)
    assert findings_of(with_stream(log, CAMERA, log.streams[CAMERA], Role.DEPTH)) == []


@pytest.mark.parametrize("end", [6, 10])
def test_one_picture_while_the_arm_moves_is_frozen(end):
    log = edit(arm_log(), CAMERA, ["motion"], lambda v: 0, 4, end)
    log = edit(log, CAMERA, ["motion"], lambda v: 10 * v, end, end + 0.05)
    assert_span(only(findings_of(log), "frozen", CAMERA), 4, end)


def test_scattered_lost_frames_are_counted():
    log = arm_log()
    kept = np.arange(300) % 10 != 5
    log = with_stream(log, CAMERA, log.streams[CAMERA].filter(kept))
    assert only(findings_of(log), "frame_count", CAMERA).value == 30


def test_jitter_is_no_lost_frame():
    def jitter(times):
        return times + np.random.default_rng(0).integers(0, 25_000_000, len(times))

    assert findings_of(edit(arm_log(), CAMERA, ["stamp_ns"], jitter)) == []


def test_every_other_frame_lost_shows_against_camera_info():
    log = with_info(arm_log())
    log = with_stream(log, CAMERA, log.streams[CAMERA].take(np.arange(0, 300, 2)))
    assert only(findings_of(log), "frame_count", CAMERA).value == 149


def test_intrinsics_that_change_are_found_from_then_on():
    assert findings_of(with_info(arm_log())) == []
    log = edit(with_info(arm_log()), "/camera/camera_info", ["k.0"], lambda v: 55, 6)
    found = only(findings_of(log), "calibration", "/camera/camera_info")
    assert found.value == 5
    assert_span(found, 6, 10)


@pytest.mark.parametrize(
    ("changes", "word"), [({"k.0": 0.0}, "uncalibrated"), ({"width": 640}, "640x48")]
)
def test_intrinsics_that_fit_no_image_are_found(changes, word):
    findings = findings_of(with_info(arm_log(), **changes))
    assert word in only(findings, "calibration", "/camera/camera_info").message


def test_a_tree_is_sound_even_if_an_object_changes_hands():
    spans = {"map->base": (0, 10), "base->hand": (0, 10), "map->cup": (0, 4), "hand->cup": (4, 10)}
    assert findings_of(with_tf(spans)) == []


@pytest.mark.parametrize(
    ("edge", "word", "severity"),
    [
        ("map->hand", "two parents", "error"),
        ("hand->map", "loop", "error"),
        ("rig->camera", "2 trees", "warning"),
    ],
)
def test_broken_trees_are_found(edge, word, severity):
    log = with_tf({"map->base": (0, 10), "base->hand": (0, 10), edge: (5, 10)})
    found = only(findings_of(log), "calibration", "/tf")
    assert word in found.message
    assert found.severity == severity
    assert_span(found, 5, 9.9)


@pytest.mark.parametrize(("w", "severity"), [(1.05, "warning"), (114.0, "error")])
def test_an_unnormalised_rotation_is_found_with_its_length(w, severity):
    found = only(findings_of(with_tf({"map->base": (0, 10)}, w)), "calibration", "/tf")
    assert (found.severity, found.value) == (severity, w)
