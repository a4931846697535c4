"""What is masked is counted, and a large share is a finding whose advice works."""

import re
import tomllib
from dataclasses import replace

import numpy as np
import pytest

from regrasp.core.records import Frame
from regrasp.core.roles import Role
from regrasp.core.units import NS_PER_S
from regrasp.deidentify.large_masks import large_masks
from regrasp.deidentify.paint import mask_of
from regrasp.deidentify.pictures import PixelBox
from regrasp.deidentify.shares import ShareMeter, shares_by_kind
from regrasp.profile.privacy import PrivacySettings
from tests.privacy.scenes import STEP_NS, redacted, room, timed, with_face

SHAPE = (100, 100)
SETTING = re.compile(r'[\w."/]+ = (?:\[.*?\]|".*?")')


def band(percent, top=0):
    return [PixelBox(0, top, 100, top + percent)]


def measured(masks_by_frame):
    meter = ShareMeter("/camera")
    for index, masks in enumerate(masks_by_frame):
        meter.add(index * STEP_NS, SHAPE, masks)
    return meter.result()


def advised(finding):
    """The settings that a finding names, as a profile would read them."""
    return tomllib.loads("\n".join(SETTING.findall(finding.message)))


def test_shares_are_those_of_the_pixels_and_each_pixel_counts_once():
    corners = np.random.default_rng(0).uniform(-30, 110, (20, 3, 4, 2))
    for of_frame in corners:
        zones, faces, text = ([PixelBox(*at, *at + 35) for at in places] for places in of_frame)
        shares = shares_by_kind((80, 100), {"text": text, "zone": zones, "face": faces})
        hidden = [mask_of((80, 100), boxes).mean() for boxes in (zones, zones + faces)]
        assert [shares.get("zone", 0), shares.get("face", 0)] == pytest.approx(
            np.diff([0, *hidden])
        )
        assert sum(shares.values()) == pytest.approx(
            mask_of((80, 100), zones + faces + text).mean()
        )


def test_worst_frame_and_the_share_of_any_episode_are_kept():
    shares = measured([{}] * 50 + [{"face": band(20)}] * 29 + [{"face": band(50)}] + [{}] * 120)
    assert (shares.most, shares.most_ns, shares.typical) == (0.5, 79 * STEP_NS, 0)
    assert shares.by_kind == {"face": pytest.approx(6.3 / 200)}
    assert shares.between(0, 49 * STEP_NS) == 0
    assert shares.between(49 * STEP_NS, 99 * STEP_NS) == pytest.approx(6.3 / 50)
    assert shares.between(52 * STEP_NS, 66 * STEP_NS) == pytest.approx(0.2)


def test_long_camera_with_nothing_masked_takes_a_short_record():
    assert len(measured([{}] * 5000).until_ns) == 2


def test_large_mean_names_the_camera_the_share_and_whole_settings():
    settings = PrivacySettings(show=("screens",), no_people=("/wrist",))
    finding = large_masks(measured([{"text": band(8), "zone": band(30, 50)}] * 5), settings)
    assert (finding.kind, finding.severity, finding.value) == ("masked", "warning", 0.08)
    assert finding.message.startswith("8.0% of /camera is masked on average (as text).")
    assert advised(finding) == {"show": ["screens", "text"], "no_people": ["/wrist", "/camera"]}


@pytest.mark.parametrize("kind", ["text", "screen", "head", "person"])
def test_each_way_to_spare_a_camera_is_a_valid_change_of_the_profile(kind):
    strictest = {"level": "strict", "people": "silhouettes", "text": "all"}
    finding = large_masks(measured([{kind: band(8)}]), PrivacySettings(**strictest))
    for way in finding.message.split("; or "):
        changed = strictest | advised(replace(finding, message=way))
        assert PrivacySettings(**changed) != PrivacySettings(**strictest)


def test_large_stretch_is_found_though_the_mean_is_small_and_the_mask_flickers():
    stretch = [{"screen": band(30)}] * 9 + [{}] * 2 + [{"screen": band(30)}] * 9
    finding = large_masks(measured([{}] * 300 + stretch), PrivacySettings(level="strict"))
    assert (finding.start_ns, finding.end_ns) == (300 * STEP_NS, 319 * STEP_NS)
    assert finding.message.startswith("27.0% of /camera is masked for 1.9 s (as screen).")
    assert advised(finding) == {"level": "standard", "show": ["screens"], "no_people": ["/camera"]}


@pytest.mark.parametrize(
    "masks",
    [[{"zone": band(90)}] * 30, [{"face": band(4)}] * 30, [{"face": band(60)}] * 2 + [{}] * 40],
    ids=["zone", "small", "flash"],
)
def test_zone_small_share_and_flash_are_no_finding(masks):
    assert large_masks(measured(masks), PrivacySettings()) is None


def test_following_the_finding_spares_the_camera():
    streams = {"/camera": (Role.RGB, timed([with_face(room(), 30, 20)[0]]))}
    [finding] = redacted(streams)[0].findings
    spared, _ = redacted(streams, PrivacySettings(**advised(finding)))
    assert (spared.findings, spared.shares[0].by_kind) == ((), {})


def test_depth_that_is_blank_for_want_of_its_camera_says_so():
    depth = np.full((96, 128), 1500, np.uint16)
    depth[:10] = 0
    streams = {
        "/camera": (Role.RGB, timed([room()])),
        "/camera/depth": (Role.DEPTH, [Frame(5 * NS_PER_S, depth)]),
    }
    settings = PrivacySettings(no_people=("/camera",))
    [finding] = redacted(streams, settings)[0].findings
    registered = settings.model_copy(update={"registered": advised(finding)["registered"]})
    _, stored = redacted(streams, registered)
    assert (finding.stream, finding.value) == ("/camera/depth", 1)
    assert np.array_equal(stored["/camera/depth"][0].data, depth)


def test_stored_frames_hold_nothing_of_what_lies_under_a_mask_with_odd_edges():
    settings = PrivacySettings(
        no_people=("*",), zones={"*": ((11 / 256, 7 / 128, 0.5 + 1 / 256, 0.5 + 1 / 128),)}
    )
    one, other = room(128, 256), room(128, 256)
    other[7:65, 11:129] = np.random.default_rng(0).integers(0, 256, (58, 118, 3))
    stored = [redacted({"/c": (Role.RGB, timed([each] * 3))}, settings)[1] for each in (one, other)]
    assert np.array_equal(*([frame.data for frame in frames["/c"]] for frames in stored))
