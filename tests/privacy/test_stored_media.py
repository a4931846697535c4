"""Frames come back from the lake as they went in, whichever way they are asked for."""

import av
import numpy as np
import pyarrow as pa
import pytest

from regrasp.core.roles import Role
from regrasp.storage import h264, media
from regrasp.storage.files import LogWriter
from tests.privacy.scenes import STEP_NS, room, timed

FRAMES = 37


def counting(height, width, is_grey=False):
    """A room in which each frame is told from the others by the place of a bright bar."""
    pictures = [room(height, width) for _ in range(FRAMES)]
    for number, picture in enumerate(pictures):
        picture[:, 4 * number : 4 * number + 4] = 250
    return [picture[..., 0] for picture in pictures] if is_grey else pictures


def number_shown(picture):
    return int(np.atleast_3d(picture).mean(axis=(0, 2)).argmax()) // 4


def stored(pictures, role=Role.RGB):
    return pa.concat_tables(media.encode("/camera", role, timed(pictures)))


@pytest.mark.parametrize("shape", [(120, 160), (121, 161), (32, 150), (120, 170, True)])
def test_frame_read_alone_is_the_one_read_in_order(shape):
    pictures = counting(*shape)
    rows = stored(pictures)
    in_order = [frame.data for frame in media.decode(rows)]
    assert list(map(number_shown, in_order)) == list(range(FRAMES))
    error = np.array(in_order, int) - pictures
    assert np.abs(error).mean() < 2
    assert abs(error.mean()) < 0.4, "the picture keeps its brightness"
    for number, picture in enumerate(in_order):
        assert np.array_equal(media.frame_near(rows, number * STEP_NS + 1).data, picture)


def test_span_gives_its_frames_and_no_others():
    frames = media.frames_between(stored(counting(120, 160)), "/camera", 13 * STEP_NS, 32 * STEP_NS)
    shown = [(frame.log_time_ns // STEP_NS, number_shown(frame.data)) for frame in frames]
    assert shown == [(number, number) for number in range(13, 33)]


def test_frames_are_scaled_as_they_are_decoded():
    pictures = counting(120, 160)
    halved = np.array(pictures).reshape(FRAMES, 60, 2, 80, 2, 3).mean(axis=(2, 4))
    error = [frame.data for frame in media.decode(stored(pictures), size=(80, 60))] - halved
    assert np.abs(error).mean() < 2
    assert abs(error.mean()) < 0.5


def test_row_of_an_earlier_version_gives_any_of_its_frames():
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt = 160, 120, "yuv444p"
    encoder.options = {"preset": "superfast", "crf": "18", "x264-params": "b-adapt=0"}
    frames = [*map(av.VideoFrame.from_ndarray, counting(120, 160)[:30]), None]
    data = b"".join(bytes(packet) for frame in frames for packet in encoder.encode(frame))
    row = {"stream": "/camera", "format_version": 1, "encoding": "h264", "data": data}
    wanted = [1, 2, 3, 17, 29]
    assert list(map(number_shown, media.decode_row(row, wanted))) == wanted


def test_depth_is_exact_and_keeps_its_size():
    depths = [np.full((6, 8), 1000 + number, np.uint16) for number in range(5)]
    [row] = stored(depths, Role.DEPTH).to_pylist()
    assert np.array_equal(list(media.decode_row(row, [1, 4], (2, 2))), [depths[1], depths[4]])


def test_bytes_do_not_depend_on_the_processors_instructions(monkeypatch):
    pictures = counting(120, 160)
    usual = stored(pictures)
    monkeypatch.setitem(h264.OPTIONS, "x264-params", h264.OPTIONS["x264-params"] + ":asm=0")
    assert stored(pictures) == usual


def test_a_span_is_read_from_its_own_rows_alone(tmp_path):
    writer = LogWriter(tmp_path, "a" * 64)
    for stream in "/other", "/camera":
        for row in media.encode(stream, Role.RGB, timed(counting(32, 150))):
            writer.write("media", row)
    files, times = writer.finish(), [frame.log_time_ns for frame in timed(counting(32, 150))]
    late_ns, across_ns = (times[31], times[33]), (times[29], times[30])
    [rows] = media.read_rows(tmp_path, files, late_ns, "/camera")
    assert rows.select(["stream", "chunk"]).to_pylist() == [{"stream": "/camera", "chunk": 1}]
    frames = media.read_frames(tmp_path, files, "/camera", across_ns)
    assert [number_shown(frame.data) for frame in frames] == [29, 30]
