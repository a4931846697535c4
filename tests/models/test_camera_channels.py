import numpy as np
import pytest

from regrasp_runtime.alarms import ImageRegion
from regrasp_runtime.camera_channels import (
    EMBEDDED_CHANNELS,
    LiveCameraChannels,
    PrincipalComponents,
    camera_channels,
    pack_components,
    unpack_components,
)
from regrasp_runtime.saliency import driving_regions

MS = 1_000_000
WIDTH, DEPTH = 6, 3


def components(seed=0):
    random, columns = np.random.default_rng(seed), 16 * DEPTH + WIDTH
    mean, axes = random.normal(size=columns), random.normal(size=(16, columns))
    return PrincipalComponents(*(own.astype(np.float32) for own in (mean, axes, np.eye(16))))


def test_a_region_has_changed_for_one_second_after_something_enters_it():
    time_ns, regions = np.arange(15) * 200 * MS, np.zeros((15, 4, 4, DEPTH))
    regions[..., 0] = 5
    regions[6:, 1, 2] = 0, 9, 0
    values = camera_channels(time_ns, np.ones((15, WIDTH)), regions, components())
    change = dict(zip(EMBEDDED_CHANNELS[:16], values.T, strict=False))
    assert change.pop("change.1.2") == pytest.approx([0] * 6 + [2**0.5] * 5 + [0] * 4)
    assert not np.any(list(change.values()))


def test_frame_by_frame_gives_the_channels_of_the_whole_log_across_an_outage():
    random = np.random.default_rng(1)
    time_ns = np.cumsum([*random.integers(150, 250, 12), 5000, *random.integers(150, 250, 12)]) * MS
    vectors, regions = random.normal(size=(25, WIDTH)), random.normal(size=(25, 4, 4, DEPTH))
    live = LiveCameraChannels(components())
    rows = [
        list(live.take(*frame).values()) for frame in zip(time_ns, vectors, regions, strict=True)
    ]
    whole = camera_channels(time_ns, vectors, regions, components())
    assert np.array(rows) == pytest.approx(whole, abs=1e-4)


def test_each_camera_gets_its_own_components_back():
    packed = pack_components({"/wrist/image": components(1), "/top é": components(2)})
    found = unpack_components(packed)
    assert np.array_equal(found["/wrist/image"].axes, components(1).axes)
    assert np.array_equal(found["/top é"].mean, components(2).mean)


def regions_of(parts, drivers=()):
    values = np.array(list(parts.values()), np.float32)
    return driving_regions(values, list(parts), drivers, {"/top": components()})


@pytest.mark.parametrize(
    ("parts", "box"),
    [
        ({"change.0.3": 1}, (0.75, 0, 1, 0.25)),
        ({"cell.2.0": 1, "change.3.1": 0.8, "change.0.3": 0.9}, (0, 0.5, 0.5, 1)),
        ({"component.5": 1, "change.2.2": 0.2}, (0.25, 0.25, 0.5, 0.5)),
        ({"brightness": 1, "cell.0.0": 0}, (0, 0, 1, 1)),
    ],
)
def test_the_box_is_around_the_peak_and_what_adjoins_it(parts, box):
    named = {f"/top:{name}": part for name, part in parts.items()}
    assert regions_of(named) == (ImageRegion("/top", box),)


def test_a_camera_with_a_small_part_is_shown_only_if_the_alarm_names_it():
    parts = {"/wrench:force.z": 1, "/top:change.0.0": 0.3}
    assert regions_of(parts, ["/wrench:force.z"]) == ()
    assert [region.stream for region in regions_of(parts, list(parts))] == ["/top"]
