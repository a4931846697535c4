"""The run's report says what was masked of each camera, and shows frames from the lake."""

import base64
import io
import json
import re

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from regrasp.check.coverage import Coverage
from regrasp.check.dataset import CheckedDataset
from regrasp.core.records import LOG_TIME, STAMP, Episode, Label, Log
from regrasp.core.roles import Role
from regrasp.deidentify.large_masks import large_masks
from regrasp.deidentify.lineage import Applied
from regrasp.deidentify.pictures import PixelBox
from regrasp.deidentify.shares import ShareMeter
from regrasp.profile.privacy import PrivacySettings
from regrasp.report.frames import StoredFrames
from regrasp.report.masking import describe_masking
from regrasp.report.run import RunReport, render_run
from regrasp.report.timeline import draw_lanes, make_timeline
from regrasp.storage import media
from regrasp.storage.files import LogWriter
from tests.check.logs import NO_PROFILE, curate
from tests.privacy.scenes import STEP_NS, masked, room, timed

FRAMES, SIDE = 100, 50
ROWS_MASKED = {"clear": [0] * 100, "glimpse": [0] * 99 + [40], "long": [0] * 70 + [20] * 30}
"""For each log, how many of each frame's 50 rows are masked as text."""


def log_of(name):
    times = {column: np.arange(FRAMES) * STEP_NS for column in (LOG_TIME, STAMP)}
    level = np.linspace(0.2, 0.4, FRAMES)
    figures = {"/front": "brightness", "/broken": "brightness", "/mic": "loudness"}
    streams = {stream: pa.table({**times, figure: level}) for stream, figure in figures.items()}
    roles = {"/front": Role.RGB, "/broken": Role.RGB, "/mic": Role.AUDIO}
    return Log(name, "media", streams, dict.fromkeys(streams, ""), roles)


def episode_of(log, first=0, last=FRAMES - 1):
    return Episode(f"{log}-{first}", log, log, first * STEP_NS, last * STEP_NS, log, "train")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    lake, files, shares = tmp_path_factory.mktemp("lake"), {}, {}
    for name, rows in ROWS_MASKED.items():
        meter, writer = ShareMeter("/front"), LogWriter(lake, name)
        frames = timed([room(SIDE, SIDE) for _ in rows])
        for frame, count in zip(frames, rows, strict=True):
            frame.data[:count] = (255, 0, 255)
            meter.add(frame.log_time_ns, frame.data.shape, {"text": [PixelBox(0, 0, SIDE, count)]})
        for row in media.encode("/front", Role.RGB, frames):
            writer.write("media", row)
        files[name], shares[name] = writer.finish(), [meter.result()]
    treated = [("/front", "rgb", "masked"), ("/mic", "audio", "energy in 5 bands")]
    applied = {name: [Applied(*row, FRAMES, 0, "") for row in treated] for name in ROWS_MASKED}
    episodes = [*map(episode_of, ("clear", "glimpse"))]
    episodes += [episode_of("long", 0, 59), episode_of("long", 60, 99)]
    dataset = CheckedDataset(curate([*map(log_of, ROWS_MASKED)], episodes=episodes), NO_PROFILE)
    found = [("long", large_masks(shares["long"][0], PrivacySettings()))]
    masking = describe_masking(
        dataset, found, applied, shares, lambda name: StoredFrames(lake, files[name])
    )
    return RunReport("cell", dataset, found, {}, [], Coverage([], []), masking=masking)


def test_camera_has_its_mean_its_worst_frame_and_its_worst_episode_within_a_log(run):
    [camera] = run.masking.cameras
    assert camera.summary.masked_as == {"text": pytest.approx((0.8 + 30 * 0.4) / 300, abs=1e-5)}
    assert camera.summary.worst_frame_share == 0.8
    worst = camera.worst_episode
    assert (worst.episode_id, worst.offset_s) == ("long-60", 6)
    assert worst.share == pytest.approx(30 * 0.4 / 40, abs=0.01)


def test_page_shows_the_most_masked_frames_and_a_typical_one(run):
    jpegs = re.findall(r'<img src="data:image/jpeg;base64,([^"]+)"', render_run(run, {}))
    pictures = [np.asarray(Image.open(io.BytesIO(base64.b64decode(jpeg)))) for jpeg in jpegs]
    assert [masked(picture).mean() for picture in pictures] == pytest.approx(
        [0.8, 0.4, 0], abs=0.03
    )


def test_page_names_the_setting_the_failed_camera_and_the_microphone(run):
    section = render_run(run, {}).partition('id="masking"')[2].partition("<h2")[0]
    assert "show = [&#34;text&#34;]" in section
    assert "<code>/broken</code></td><td>It could not be de-identified in 3 logs" in section
    assert "<code>/mic</code></td><td>energy in 5 bands" in section


def test_log_of_cameras_and_microphones_alone_has_their_figures_drawn():
    lanes = draw_lanes(log_of("clip"), episode_of("clip"), with_media=True)
    assert {lane.stream for lane in lanes} == {"/front", "/broken", "/mic"}


def test_boxes_around_a_person_are_joined_into_the_spans_in_which_a_camera_saw_someone():
    boxes = [(frame, json.dumps({"stream": "/front", "box": [frame]})) for frame in (1, 2, 5, 50)]
    labels = [Label("person", box, n * STEP_NS, (n + 1) * STEP_NS, "model") for n, box in boxes]
    marks = make_timeline(episode_of("clip"), labels).labels
    assert [(mark.start, mark.end) for mark in marks] == [(0.1, 0.6), (5, 5.1)]
    assert marks[0].value == "seen by /front"
