"""Pictures and sound among plain numbers, in every format, and the sensors that resemble them."""

import base64
import json
import re
import tomllib

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.struct_pb2 import ListValue
from PIL import Image
from scipy import signal

from regrasp.align.grid import hold_signals
from regrasp.core.records import LOG_TIME, STAMP, Log
from regrasp.core.roles import Role
from regrasp.ingest.reader import read
from regrasp.privacy.screen import reduce_streams, screen
from regrasp.privacy.waveforms import Waveform
from regrasp.profile.schema import Profile
from tests.ingest.bags.writing import START_NS, Sent, Types, raw_mcap, saved, write
from tests.ingest.containers import writing as containers
from tests.privacy.scenes import head

RATE_HZ, ROWS = 16_000, 20
DEFAULT = Profile()
RANDOM = np.random.default_rng(0)
ROS_TYPES = {"uint8": "UInt8", "int16": "Int16", "float64": "Float64"}


def face(side, mode="L"):
    return np.asarray(Image.fromarray(head(96)).convert(mode).resize((side, side)))


def film(picture):
    return np.stack([picture.ravel()] * ROWS)


def voice(samples):
    """Pulses of a wavering pitch through one formant, in syllables."""
    time_s = np.arange(samples) / RATE_HZ
    periods = np.floor(np.cumsum(120 + 30 * np.sin(3 * time_s)) / RATE_HZ)
    voiced = signal.lfilter([1, -1], [1, -1.7, 0.9], np.diff(periods, prepend=0))
    return voiced / 4 * np.abs(np.sin(9 * time_s))


def counts(samples):
    return (samples * 20_000).astype(np.int16)


def pad(side, spread, noise=0.01):
    """A fingertip that slides over a grid of taxels."""
    rows, columns = np.indices((side, side)) / side
    touches = [(rows - 0.4) ** 2 + (columns - 0.3 - step / 50) ** 2 for step in range(ROWS)]
    return np.exp(-np.array(touches) / spread**2) + RANDOM.normal(0, noise, (ROWS, side, side))


def pressed_by_edges(side):
    """A pad at rest, onto which a tool with two slanted edges comes down."""
    rows, columns = np.indices((side, side)) / side
    edges = np.exp(-(((rows - columns) / 0.1) ** 2)) + np.exp(
        -(((rows + 2 * columns - 1) / 0.2) ** 2)
    )
    force = np.linspace(-50, 100, ROWS).clip(min=0)[:, None, None]
    return (force * edges + RANDOM.normal(20, 2, (ROWS, side, side))).astype(np.uint8)


def room_scan(beams):
    angles = np.linspace(0, 2 * np.pi, beams) + np.arange(ROWS)[:, None] / 30
    walls = np.minimum(3 / np.abs(np.cos(angles)), 2 / (np.abs(np.sin(angles)) + 1e-9))
    return np.where(np.sin(7 * angles) > 0.95, 1, walls) + RANDOM.normal(0, 0.01, walls.shape)


def turning_scan(beams):
    angles = np.linspace(0, 2 * np.pi, beams) + np.arange(6 * ROWS)[:, None] / 25
    walls = np.minimum(7 / np.abs(np.cos(angles)), 3 / (np.abs(np.sin(angles)) + 1e-9))
    return walls * (RANDOM.random(walls.shape) > 0.05)


def times_ns(rows, rate_hz):
    return START_NS + np.rint(np.arange(rows) * 1e9 / rate_hz).astype(np.int64)


def log_with(values, rate_hz):
    values, time_ns = values.reshape(len(values), -1), times_ns(len(values), rate_hz)
    columns = {f"a.{place}": column for place, column in enumerate(values.T.copy())}
    table = pa.table({LOG_TIME: time_ns, STAMP: time_ns, **columns})
    return Log("log", "csv", {"s": table}, {"s": "table"}, {"s": Role.SIGNAL})


def channels(log):
    return sum(len(log.channels(stream)) for stream in log.streams)


def advised(log):
    """The profile that the log's findings say to write."""
    [setting] = {re.search(r"not_media = \[.*?\"\]", each.message)[0] for each in withheld(log)}
    return Profile(logs=tomllib.loads(setting))


def withheld(log):
    return [each for each in log.warnings if each.kind == "withheld"]


def as_bag(storage):
    def to(folder, values, time_ns):
        kind = f"std_msgs/msg/{ROS_TYPES[values.dtype.name]}MultiArray"
        rows = zip(values.tolist(), time_ns.tolist(), strict=True)
        return write(folder, storage, [Sent("/tactile", kind, {"data": x}, at) for x, at in rows])

    return to


def as_json(folder, values, time_ns):
    rows = zip(values.tolist(), time_ns.tolist(), strict=True)
    messages = [("/scan", at, json.dumps({"ranges": x}).encode()) for x, at in rows]
    channel = ("json", "Scan", "jsonschema", b"{}")
    return saved(folder / "log.mcap", raw_mcap({"/scan": channel}, messages))


def as_protobuf(folder, values, time_ns):
    messages = []
    for row, at in zip(values.tolist(), time_ns.tolist(), strict=True):
        messages.append(("/depth", at, ListValue(values=[{"number_value": x} for x in row])))
    described = FileDescriptorSet()
    described.file.add(name="a.proto", syntax="proto3", message_type=[
        {"name": "Row", "field": [
            {"name": "cells", "number": 1, "label": 3, "type": 11, "type_name": ".Cell"}]},
        {"name": "Cell", "field": [{"name": "level", "number": 2, "label": 1, "type": 1}]},
    ])  # fmt: skip
    channel = ("protobuf", "Row", "protobuf", described.SerializeToString())
    sent = [(topic, at, message.SerializeToString()) for topic, at, message in messages]
    return saved(folder / "log.mcap", raw_mcap({"/depth": channel}, sent))


def as_parquet(folder, values, time_ns):
    pq.write_table(pa.table({"time_ns": time_ns, "taxels": list(values)}), folder / "log.parquet")
    return folder / "log.parquet"


def as_nested_parquet(folder, values, time_ns):
    return as_parquet(folder, values.reshape(len(values), 4, -1).tolist(), time_ns)


def as_csv_lists(folder, values, time_ns):
    lines = (f'{at},"{row}"' for at, row in zip(time_ns, values.tolist(), strict=True))
    return saved(folder / "log.csv", "\n".join(["time_ns,embedding", *lines, ""]).encode())


def as_csv_columns(folder, values, time_ns):
    names = sorted(range(values.shape[1]), key=str)
    lines = [["time_ns", *(f"px[{place}]" for place in names)]]
    lines += [[at, *row] for at, row in zip(time_ns, values[:, names].tolist(), strict=True)]
    return saved(folder / "log.csv", "".join(",".join(map(str, x)) + "\n" for x in lines).encode())


def as_hdf5(folder, values, time_ns):
    with h5py.File(folder / "log.h5", "w") as file:
        file["time_ns"], file["obs/tactile"] = time_ns, values
    return folder / "log.h5"


def as_lerobot(folder, values, time_ns):
    containers.write_info(folder, "v2.1", has_camera=False)
    rows = pa.table({"timestamp": (time_ns - time_ns[0]) / 1e9, "observation.x": list(values)})
    containers.save_table(containers.v2_table(folder, 0), rows)
    return folder


def as_rlds(folder, values, time_ns):
    steps = {
        "scan": containers.tensor(values.dtype.name, values.shape[1], encoding="bytes"),
        "timestamp": containers.tensor("int64"),
    }
    episode = {"steps/scan": [row.tobytes() for row in values], "steps/timestamp": time_ns}
    containers.write_rlds(folder, steps, [episode])
    return folder


WRITERS = {
    **{storage: as_bag(storage) for storage in ("ros1", "ros2_sqlite", "mcap")},
    **{name[3:]: each for name, each in globals().items() if re.match("as_(?!bag)", name)},
}


@pytest.mark.parametrize("write_as", WRITERS.values(), ids=WRITERS)
@pytest.mark.parametrize(
    ("values", "rate_hz"),
    [(film(face(24)), 10), (counts(voice(ROWS * 160)).reshape(ROWS, -1), 100)],
    ids=["face", "voice"],
)
def test_no_format_stores_it_until_the_profile_says_what_the_finding_advises(
    tmp_path, write_as, values, rate_hz
):
    path = write_as(tmp_path, values, times_ns(ROWS, rate_hz))
    log = screen(read(path), DEFAULT)
    assert not channels(log)
    profile = advised(log)
    log = screen(read(path, profile.logs), profile)
    assert (channels(log), withheld(log)) == (values.shape[1], [])


TONE = np.sin(2 * np.pi * 440 * np.arange(ROWS * 1600) / RATE_HZ) / 2
MEDIA = {
    "48 x 48": (film(face(48)), 10),
    "one frame": (face(48)[None], 10),
    "floats from 0 to 1": (film(face(32) / 255), 10),
    "normalised, colours first": (film((face(20, "RGB").transpose(2, 0, 1) - 110.0) / 60), 30),
    "16 bits, oblong": (film(face(50)[:37].astype(np.uint16) * 200), 10),
    "dark for most of the log": (film(face(28) / 255) * (np.arange(ROWS) > 14)[:, None], 10),
    "noise in the shape of a picture": (RANDOM.random((ROWS, 48 * 48)), 10),
    "a file's bytes": (film(np.frombuffer(containers.image_file(face(40), "JPEG"), np.uint8)), 5),
    "float sound": (voice(ROWS * 1024).reshape(ROWS, -1), RATE_HZ / 1024),
    "stereo": (np.outer(voice(ROWS * 160), [1, 0.5]).reshape(ROWS, -1), 100),
    "short buffers": (voice(8000).reshape(-1, 8), 2000),
    "counts of a converter": (np.rint(2048 + 900 * voice(ROWS * 320)).reshape(ROWS, -1), 50),
    "samples as bytes": (counts(voice(ROWS * 80)).view(np.uint8).reshape(ROWS, -1), 200),
    "a tone that repeats in each row": (TONE.reshape(ROWS, -1), 10),
    "hiss": (RANDOM.integers(-9000, 9000, (ROWS, 160)), 100),
}
JOINT_TIMES = np.arange(300)[:, None] / 100
SENSORS = {
    "tactile, at rest": (RANDOM.normal(0, 0.02, (ROWS, 16, 16)), 100),
    "tactile, a fingertip": (pad(32, 0.15), 100),
    "tactile, a palm": (pad(32, 0.5), 100),
    "tactile, bytes": ((pad(32, 0.3).clip(0, 1) * 255).astype(np.uint8), 100),
    "tactile, a mat": (pad(44, 0.2) * 40, 30),
    "scan": (room_scan(1081), 40),
    "tactile, edges": (pressed_by_edges(32), 100),
    "tactile, noisy bytes": (RANDOM.normal(40, 9, (ROWS, 24, 24)).astype(np.uint8), 100),
    "scan of a turning robot, with dropouts": (turning_scan(720), 10),
    "scan of a square number of beams": (np.rint(room_scan(1600) * 1000), 10),
    "embedding": (RANDOM.normal(0, 0.04, (ROWS, 1024)), 30),
    "covariance": (np.cov(RANDOM.normal(size=(21, 50))) * RANDOM.uniform(1, 2, (ROWS, 1, 1)), 400),
    "cloud": (RANDOM.uniform(-1, 1, (ROWS, 500, 3)), 30),
    "wide robot": (np.sin(JOINT_TIMES + np.arange(600)), 1000),
    "arm": (np.sin(JOINT_TIMES * np.arange(1, 15)), 1000),
    "force at 7 kHz": (RANDOM.normal(0, 0.1, (2000, 6)) + np.arange(6), 7000),
}


@pytest.mark.parametrize(("values", "rate_hz"), MEDIA.values(), ids=MEDIA)
def test_media_is_withheld_in_any_type_and_whatever_role_a_draft_stated(values, rate_hz):
    log = screen(log_with(values, rate_hz), Profile(streams={"s": {"role": "tactile"}}))
    assert (log.streams, len(withheld(log))) == ({}, 1)


@pytest.mark.parametrize(("values", "rate_hz"), SENSORS.values(), ids=SENSORS)
def test_sensors_are_stored_as_they_are(values, rate_hz):
    log = log_with(values, rate_hz)
    assert screen(log, DEFAULT) == log


def test_pixels_whose_columns_have_no_numbers_are_withheld():
    log = log_with(film(face(24)), 10)
    letters = str.maketrans("0123456789", "abcdefghij")
    table = log.streams["s"]
    log.streams["s"] = table.rename_columns([x.translate(letters) for x in table.column_names])
    assert screen(log, DEFAULT).streams == {}


JPEG = containers.image_file(face(48), "JPEG")


@pytest.mark.parametrize(
    "cell",
    [
        pytest.param(JPEG, id="bytes"),
        pytest.param({"bytes": JPEG}, id="Hugging Face"),
        pytest.param(face(96, "RGB").tolist(), id="too many columns"),
        pytest.param("data:image/jpeg;base64," + base64.encodebytes(JPEG).decode(), id="base64"),
        pytest.param(JPEG.hex(), id="hexadecimal"),
        pytest.param(repr(JPEG), id="as Python prints it"),
        pytest.param(JPEG.decode(errors="replace"), id="taken for text"),
        pytest.param(json.dumps({"rows": face(24).tolist()}), id="JSON"),
    ],
)
def test_encoded_picture_is_withheld_with_a_finding_and_the_rest_is_kept(tmp_path, cell):
    rows = {"time": [0.0, 0.1], "force": [1.0, 2.0], "state": ["go", "go"], "format": [cell] * 2}
    pq.write_table(pa.table(rows), tmp_path / "log.parquet")
    log = screen(read(tmp_path / "log.parquet"), DEFAULT)
    assert log.streams["table"].column_names == [LOG_TIME, STAMP, "force", "state"]
    assert '"format' in log.warnings[0].message


def test_bytes_in_a_message_are_named_in_a_finding_and_can_be_declared(tmp_path):
    types = Types(custom={"acme/msg/Mat": "float32 load\nuint8[] cells"})
    path = write(tmp_path, "mcap", [Sent("/a", "acme/msg/Mat", {"cells": bytes(99)})], types)
    log = screen(read(path), DEFAULT)
    assert log.channels("/a") == ["load"]
    assert channels(read(path, advised(log).logs)) == 100


def test_fast_rows_lose_the_voice_and_keep_all_that_a_model_sees():
    sound = voice(RATE_HZ)
    impact = 5 + 40.0 * (np.arange(RATE_HZ) == 7_003) + RANDOM.normal(0, 0.1, RATE_HZ)
    phase = np.arange(RATE_HZ) // 1_234
    raw = log_with(np.c_[sound, impact, phase], RATE_HZ)
    log, profile = screen(raw, DEFAULT), Profile(align={"rate_hz": 50})
    stored = log.streams["s"]["a.0"].to_numpy()
    assert np.count_nonzero(np.diff(stored)) <= 4 * 51
    assert abs(np.corrcoef(stored, sound)[0, 1]) < 0.3
    assert log.streams["s"]["a.2"].to_pylist() == phase.tolist()
    seen, full = hold_signals(log, profile), hold_signals(raw, profile)
    for figure in ("last", "low", "high", "age_s"):
        assert np.array_equal(getattr(seen, figure), getattr(full, figure))
    assert screen(raw, advised(log)) == raw


def test_sound_that_has_no_clock_is_withheld_and_a_slow_signal_is_not(tmp_path):
    with h5py.File(tmp_path / "log.h5", "w") as file:
        file["ch"], file["angle"] = counts(voice(8000)), np.sin(np.arange(8000) / 50)
    assert list(screen(read(tmp_path / "log.h5"), DEFAULT).streams) == ["angle"]


@pytest.mark.parametrize("width", [1, 160])
def test_numbers_that_the_profile_calls_sound_become_figures_and_frames(width):
    raw = log_with(counts(TONE).reshape(-1, width), RATE_HZ / width)
    profile = Profile(streams={"s": {"role": "audio"}})
    log = screen(raw, profile)
    replayed = reduce_streams(raw, profile).streams["s"]
    assert log.streams["s"] == replayed.select(log.streams["s"].column_names)
    assert log.channels("s") == ["loudness", "peak"]
    amplitude = 10_000 / 2**15
    assert log.streams["s"]["loudness"][-1].as_py() == pytest.approx(amplitude / 2**0.5, rel=0.05)
    frames = list(Waveform.of(raw.streams["s"]).frames())
    assert {frame.sample_rate_hz for frame in frames} == {RATE_HZ}
    assert np.array_equal(np.concatenate([x.data for x in frames])[:, 0] * 2**15, counts(TONE))


@pytest.mark.parametrize(("role", "findings"), [("ignore", 0), ("rgb", 1), ("audio", 1)])
def test_numbers_with_a_role_that_stores_none_are_not_stored(role, findings):
    log = screen(log_with(np.ones((ROWS, 3)), 10), Profile(streams={"s": {"role": role}}))
    assert (log.streams, len(withheld(log))) == ({}, findings)


def test_stamped_audio_is_sound_at_the_rate_that_it_states(tmp_path):
    package = "audio_common_msgs/msg"
    types = Types(custom={
        f"{package}/AudioStamped": "std_msgs/Header header\nAudio audio",
        f"{package}/Audio": "AudioData audio_data\nAudioInfo info",
        f"{package}/AudioData": "float32[] float32_data\nint16[] int16_data\nuint8[] uint8_data",
        f"{package}/AudioInfo": "uint8 format\nint32 channels\nint32 rate\nint32 chunk",
    })  # fmt: skip
    audio = {"audio_data": {"int16_data": [2**14, 0] * 9}, "info": {"channels": 2, "rate": 44_100}}
    log = read(
        write(tmp_path, "mcap", [Sent("/a", f"{package}/AudioStamped", {"audio": audio})], types)
    )
    [frame] = log.frames("/a")
    assert (log.roles["/a"], log.channels("/a")) == (Role.AUDIO, ["samples", "loudness", "peak"])
    assert (frame.sample_rate_hz, frame.data.tolist()) == (44_100, [[0.5, 0]] * 9)


def surface():
    rows, columns = np.indices((48, 48)) / 48 - 0.5
    depth = 2 - face(48) / 255
    return np.dstack([columns * depth, rows * depth, depth])


@pytest.mark.parametrize(
    ("row", "role"),
    [
        (face(48, "RGB"), Role.RGB),
        (face(48, "RGB") / 255, Role.RGB),
        (face(48, "RGB").reshape(-1, 3), Role.IGNORE),
        ((face(48, "RGB").reshape(-1, 3) - 110.0) / 60, Role.IGNORE),
        (counts(voice(16 * 160)).reshape(16, -1), Role.IGNORE),
        (surface(), Role.POINT_CLOUD),
        (RANDOM.random((2000, 3)), Role.POINT_CLOUD),
    ],
)
def test_colours_and_sound_are_no_geometry_whatever_they_are_called(tmp_path, row, role):
    names = ["images/lidar_cam", "obs/pointcloud/rgb"]
    with h5py.File(tmp_path / "log.h5", "w") as file:
        file.update(dict.fromkeys(names, np.stack([row] * 3)))
    log = read(tmp_path / "log.h5")
    assert log.roles == dict.fromkeys(names, role)
    assert len(withheld(log)) == (len(names) if role is Role.IGNORE else 0)
