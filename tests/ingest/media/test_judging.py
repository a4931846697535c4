"""What the checks, the search for copies and the splits make of video and sound alone."""

import numpy as np
import pytest

import regrasp
from regrasp.align.episodes import cut_episodes
from regrasp.align.grouping import EpisodeSpan, LogIdentity
from regrasp.align.splits import Assignments, assign_splits
from regrasp.check.outages import find_outages
from regrasp.ingest.copies.signature import find_overlaps, signature_of
from regrasp.profile.align import EpisodeSettings, SplitSettings
from regrasp.profile.schema import Profile
from tests.ingest.media.recording import RATE_HZ, beep, hiss, record

BACKGROUND = np.tile(np.linspace(40, 120, 128, dtype=np.uint8)[:, None], (32, 1, 3))
WITH_A_PAUSE = [*range(30), *range(80, 110)]


def scene(place):
    picture = BACKGROUND.copy()
    picture[:, place : place + 16] = 250
    return picture


@pytest.mark.parametrize(
    ("places", "frames", "errors"),
    [
        ([0] * 60, range(60), []),
        ([0] * 30 + list(range(50, 80)), range(60), []),
        (range(60), WITH_A_PAUSE, []),
        (range(60), [*range(20), *range(20, 100, 2)], []),
        (WITH_A_PAUSE, WITH_A_PAUSE, ["gap"]),
        ([*range(0, 30, 2), *[28] * 20, *range(60, 110, 2)], range(60), ["frozen"]),
    ],
    ids=["still", "still at first", "equal frames skipped", "slower", "dropout", "frozen"],
)
def test_only_a_camera_that_missed_some_motion_is_an_outage(tmp_path, places, frames, errors):
    how = {"times_ms": np.array(frames) * 40, "options": {"qp": "0"}}
    log = regrasp.read(record(tmp_path / "a.mp4", [list(map(scene, places))], **how))
    assert [finding.kind for finding in find_outages(log, Profile())] == errors


def test_a_grainy_video_is_cut_where_the_picture_rests(tmp_path):
    places = [*range(0, 50, 2), *[48] * 50, *range(50, 100, 2)]
    grain = np.random.default_rng(0).integers(0, 6, (len(places), 32, 128, 1), np.uint8)
    pictures = list(np.array(list(map(scene, places))) + grain)
    log = regrasp.read(record(tmp_path / "a.mp4", [pictures], options={"g": "12"}))
    spans_ns = cut_episodes(log, [], EpisodeSettings(by="idle", idle_s=1))
    assert np.array(spans_ns) / 1e9 == pytest.approx(np.array([[0, 1.2], [2.75, 4]]), abs=0.1)


def test_a_part_in_another_container_is_a_copy_and_takes_that_sound_alike_are_not(tmp_path):
    hum = 0.3 * np.sin(2 * np.pi * 437 * np.arange(4 * RATE_HZ) / RATE_HZ)
    sounds = {f"{seed}.wav": hum + hiss(seed, 4) / 30 for seed in range(8)}
    sounds |= {"whole.wav": hiss(9, 6), "part.aiff": hiss(9, 6)[RATE_HZ : 4 * RATE_HZ]}
    sounds |= {"early.wav": beep(onset_s=0.5), "late.wav": beep()}
    signatures = {
        name: signature_of(regrasp.read(record(tmp_path / name, sounds=[samples])))
        for name, samples in sounds.items()
    }
    assert find_overlaps(signatures) == {"whole.wav": {"part.aiff"}, "part.aiff": {"whole.wav"}}


@pytest.mark.parametrize("seed", range(8))
def test_groups_that_each_hold_one_class_leave_no_class_out_of_training_or_the_test(seed):
    classes = {"none": 4, "cracked": 9, "bent": 2}
    groups = {f"{cause}-{seed}{n}": cause for cause, count in classes.items() for n in range(count)}
    attempts = [EpisodeSpan(name, 0, 10**9, name, verdict=groups[name]) for name in groups]
    logs = {name: LogIdentity(name, name) for name in groups}
    episodes, _ = assign_splits(attempts, logs, SplitSettings(), Assignments())
    for split in ("train", "test"):
        assert {groups[own.group] for own in episodes if own.split == split} == set(classes)
