"""Images, clouds and sound come back as their sensors gave them."""

import struct

import av
import numpy as np
import pytest

from regrasp.core.roles import Role
from regrasp.ingest.reader import read
from tests.ingest.bags.writing import START_NS, Sent, Types, frames_of, series, write
from tests.ingest.containers.writing import image_file
from tests.ingest.filming import film, number_of, numbered

PACKET = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
IMAGE, COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
RANDOM = np.random.default_rng(0)
COLOURS = RANDOM.integers(0, 256, (4, 6, 3), np.uint8)
MILLIMETRES = RANDOM.integers(256, 2**16, (4, 6), np.uint16)
ORANGE = (200, 100, 50)


def image(pixels, encoding, padding=0, **fields):
    rows = [row.tobytes() + b"\xff" * padding for row in pixels]
    sides = {"height": len(pixels), "width": pixels.shape[1], "step": len(rows[0])}
    return {**sides, "encoding": encoding, "data": b"".join(rows), **fields}


def decoded(folder, type_name, message, topic="/camera"):
    path = write(folder, "mcap", [Sent(topic, type_name, message)])
    (frame,) = frames_of(path, topic)
    return frame.data, read(path).roles[topic]


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize(
    ("encoding", "order"),
    [("rgb8", [0, 1, 2]), ("bgr8", [2, 1, 0]), ("bgra8", [2, 1, 0, 0]), ("8UC3", [2, 1, 0])],
)
def test_colours_are_rgb_whatever_their_order_and_padding(tmp_path, encoding, order, padding):
    pixels, role = decoded(tmp_path, IMAGE, image(COLOURS[..., order], encoding, padding))
    assert (pixels.tolist(), role) == (COLOURS.tolist(), Role.RGB)


@pytest.mark.parametrize(
    ("type_name", "message"),
    [
        (IMAGE, image(MILLIMETRES, "16UC1", padding=3)),
        (IMAGE, image(MILLIMETRES.astype(">u2"), "16UC1", is_bigendian=1)),
        (COMPRESSED, {"format": "16UC1; png compressed", "data": image_file(MILLIMETRES)}),
        (
            COMPRESSED,
            {"format": "16UC1; compressedDepth", "data": bytes(12) + image_file(MILLIMETRES)},
        ),
    ],
    ids=["padded", "big-endian", "png", "compressedDepth"],
)
def test_depth_keeps_its_16_bits(tmp_path, type_name, message):
    pixels, role = decoded(tmp_path, type_name, message)
    assert (pixels.dtype, pixels.tolist(), role) == (np.uint16, MILLIMETRES.tolist(), Role.DEPTH)


def test_inverse_depth_comes_back_in_metres(tmp_path):
    stored = image_file(np.array([[0, 4_900, 1_900]], np.uint16))
    message = {
        "format": "32FC1; compressedDepth",
        "data": struct.pack("<iff", 0, 1e4, -100) + stored,
    }
    np.testing.assert_array_equal(decoded(tmp_path, COMPRESSED, message)[0], [[np.nan, 2, 5]])


def test_a_thermal_camera_is_not_taken_for_depth(tmp_path):
    pixels, role = decoded(tmp_path, IMAGE, image(MILLIMETRES, "16UC1"), "/thermal/image")
    assert (pixels.tolist(), role) == (MILLIMETRES.tolist(), Role.THERMAL)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
@pytest.mark.parametrize(("bits", "scale"), [(8, 1), (16, 256)])
def test_a_bayer_mosaic_gives_its_colour(tmp_path, pattern, bits, scale):
    cell = np.reshape([ORANGE["rgb".index(letter)] * scale for letter in pattern], (2, 2))
    mosaic = np.tile(cell, (4, 5)).astype(f"uint{bits}")
    pixels, _ = decoded(tmp_path, IMAGE, image(mosaic, f"bayer_{pattern}{bits}", padding=2))
    assert (pixels.shape, pixels.dtype) == ((8, 10, 3), mosaic.dtype)
    assert np.abs(pixels / scale - ORANGE).max() <= 1


@pytest.mark.parametrize("encoding", ["yuv422", "yuv422_yuy2", "nv12", "nv21"])
def test_yuv_gives_its_colour(tmp_path, encoding):
    y, u, v = 123, 91, 175  # Orange, by the equations of BT.601.
    stored = {
        "yuv422": np.tile([[u, y], [v, y]], (4, 3, 1)),
        "yuv422_yuy2": np.tile([[y, u], [y, v]], (4, 3, 1)),
        "nv12": np.vstack([np.full((4, 6), y), np.tile([u, v], (2, 3))]),
        "nv21": np.vstack([np.full((4, 6), y), np.tile([v, u], (2, 3))]),
    }[encoding]
    pixels, _ = decoded(tmp_path, IMAGE, image(stored.astype(np.uint8), encoding, height=4))
    assert pixels.shape == (4, 6, 3)
    assert np.abs(pixels - np.array(ORANGE)).max() <= 3


def test_frames_follow_their_times_and_a_broken_one_keeps_its_place(tmp_path):
    messages = [image(numbered(number), "rgb8") for number in (1, 2, 3)]
    messages[0]["data"] = b"short"
    path = write(tmp_path, "mcap", series("/camera", IMAGE, messages)[::-1])
    assert [number_of(frame.data) for frame in frames_of(path, "/camera")] == [0, 2, 3]
    log = read(path)
    assert log.streams["/camera"]["motion"][2].as_py() == pytest.approx(1 / 12)
    assert [(each.kind, each.value) for each in log.warnings] == [("undecodable", 1)]


@pytest.mark.parametrize(
    ("type_name", "codec"), [(COMPRESSED, {"format": "h264"}), (PACKET, {"encoding": "libx264"})]
)
def test_h264_in_messages_gives_a_frame_for_each(tmp_path, type_name, codec):
    with av.open(film(tmp_path / ".h264.h264", range(5), tune="zerolatency")) as file:
        packets = [{**codec, "data": bytes(each)} for each in file.demux() if each.size]
    types = Types(custom={PACKET: "string encoding\nuint8[] data"})
    path = write(tmp_path, "mcap", series("/camera", type_name, packets), types)
    assert [number_of(frame.data) for frame in frames_of(path, "/camera")] == [0, 1, 2, 3, 4]


def test_a_cloud_is_read_past_the_padding_of_its_points(tmp_path):
    fields = [
        {"name": axis, "offset": 4 * n, "datatype": 7, "count": 1} for n, axis in enumerate("xyz")
    ]
    data = np.array([[3, 0, 4, 99], [np.nan, 0, 0, 99]], "<f4").tobytes()
    message = {"height": 1, "width": 2, "point_step": 16, "fields": fields, "data": data}
    path = write(tmp_path, "mcap", [Sent("/lidar", "sensor_msgs/msg/PointCloud2", message)])
    assert frames_of(path, "/lidar")[0].data["z"].tolist() == [[4, 0]]
    (row,) = read(path).streams["/lidar"].to_pylist()
    assert (row["points"], row["valid_share"], row["mean_range_m"]) == (2, 0.5, 5)


def test_sound_has_the_format_that_its_info_topic_states(tmp_path):
    sound, info = "audio_common_msgs/msg/AudioData", "audio_common_msgs/msg/AudioInfo"
    stating = "uint8 channels\nuint32 sample_rate\nstring sample_format"
    sent = [
        Sent("/audio", sound, {"data": struct.pack("<2h", 2**14, -(2**15))}, START_NS),
        Sent("/audio_info", info, {"channels": 2, "sample_rate": 8000, "sample_format": "S16LE"}),
    ]
    path = write(tmp_path, "mcap", sent, Types(custom={sound: "uint8[] data", info: stating}))
    (frame,) = frames_of(path, "/audio")
    assert (frame.data.tolist(), frame.sample_rate_hz) == ([[0.5, -1]], 8000)
    assert read(path).roles["/audio"] is Role.AUDIO


@pytest.mark.parametrize("broken", [[], [b"odd"]])
def test_each_piece_of_sound_has_its_own_loudness(tmp_path, broken):
    sound = "audio_common_msgs/msg/AudioData"
    pieces = [struct.pack("<4h", 0, 0, 0, -(2**14)), b"", struct.pack("<h", 2**12), *broken]
    sent = series("/audio", sound, [{"data": piece} for piece in pieces])
    table = read(write(tmp_path, "mcap", sent, Types(custom={sound: "uint8[] data"}))).streams
    assert table["/audio"].select(["samples", "loudness", "peak"]).to_pydict() == {
        "samples": [4, 0, 1] + [None] * len(broken),
        "loudness": [0.25, None, 0.125] + [None] * len(broken),
        "peak": [0.5, None, 0.125] + [None] * len(broken),
    }
