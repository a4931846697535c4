"""Whatever bytes a file holds, it is read or refused with a reason, and soon.

`make fuzz` runs this. FUZZ_CASES sets the number of cases for each target, and FUZZ_SEED picks
others. A case that fails is left in pytest's temporary folder.
"""

import json
import os
import random
import re
import signal
from contextlib import suppress
from functools import partial

import h5py
import numpy as np
import pytest
import zarr
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.struct_pb2 import Struct
from mcap.writer import CompressionType

from regrasp.core.errors import UnreadableLogError
from regrasp.core.roles import MEDIA_ROLES
from regrasp.ingest.bags.decoding.ros import FEWEST_MESSAGES
from regrasp.ingest.reader import DEFAULTS, find_logs, identify, read, read_frames
from tests.ingest.bags import writing as bags
from tests.ingest.containers import writing as containers
from tests.ingest.filming import numbered
from tests.ingest.media.recording import hiss, record

pytestmark = pytest.mark.fuzz

CASES = int(os.environ.get("FUZZ_CASES", "500"))
SEED = os.environ.get("FUZZ_SEED", "0")
MOST_CPU_S = 10
EDGES = [0, 1, 0x7F, 0x80, 0xFF, 0xFFFF, 2**31 - 1, 2**31, 2**32 - 1, 2**63 - 1, 2**64 - 1]
WORDS = [b"0", b"-1", b"1e400", b"9" * 25, b"null", b"true", b"[]", b"{}", b'""', b"[[1],[]]"]
UNCHECKED = {"compression": CompressionType.NONE, "enable_crcs": False}
PNG = containers.image_file(numbered(1))
AUDIO = "audio_common_msgs/msg/AudioData"
POINT_FIELDS = [{"name": name, "offset": 4 * n, "datatype": 7} for n, name in enumerate("xyz")]
MESSAGES = {
    "sensor_msgs/msg/JointState": {"name": ["hip", "knee"], "position": [1, 2]},
    "tf2_msgs/msg/TFMessage": {"transforms": [{"child_frame_id": name} for name in "ab"]},
    "sensor_msgs/msg/Image": {"height": 2, "width": 2, "encoding": "nv12", "data": bytes(6)},
    "sensor_msgs/msg/CompressedImage": {
        "format": "32FC1; compressedDepth",
        "data": bytes(12) + PNG,
    },
    "sensor_msgs/msg/PointCloud2": {
        "height": 1,
        "width": 2,
        "point_step": 12,
        "fields": POINT_FIELDS,
        "data": bytes(24),
    },
    AUDIO: {"data": bytes(8)},
}
TABLE = "Cell 4\ntime;joint;q;on\ns;-;rad;-\n" + "".join(
    f'14.03.2024 08:15:0{n // 2};{"ab"[n % 2]};"[{n}.5 2]";true\n' for n in range(6)
)
SENT = [bags.Sent(f"/{n}", *each) for n, each in enumerate(MESSAGES.items())] * 2


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 5])):
        if not (filled := [each.start() for each in re.finditer(rb"[^\0 ]", data)]):
            break
        at, size = chance.choice(filled), chance.choice([1, 2, 4, 8])
        match chance.randrange(8):
            case 0 | 1:
                data[at] ^= 1 << chance.randrange(8)
            case 2 | 3:
                data[at : at + size] = chance.choice(EDGES).to_bytes(8, "little")[:size]
            case 4:
                data[at : at + size] = data[chance.choice(filled) :][: chance.randrange(2 * size)]
            case 5:
                del data[at:]
            case _ if values := list(re.finditer(rb'(?<=: )("[^"]*"|[\d.]+)|(?<=\[)\d', data)):
                data[slice(*chance.choice(values).span())] = chance.choice(WORDS)
    return bytes(data)


def types(is_ros1):
    return bags.Types(is_ros1, {AUDIO: "uint8[] data"})


def hdf5(folder):
    with h5py.File(folder / "log.hdf5", "w") as file:
        demo = file.create_group("data/demo_0")
        demo.attrs.update(success=1, env_args=json.dumps({"control_freq": 20}))
        demo.update(time=[0.1, 0.2], q=np.ones((2, 3)), cam=np.array([PNG] * 2), task=["a", "b"])
        demo.create_dataset("depth", data=np.ones((2, 16, 16), "u2"), compression="gzip")


STEPS = {"action": np.arange(8.0).reshape(4, 2), "time": np.arange(4) / 10, "episode_ends": [2, 4]}


def replay_buffer(folder, version):
    root = zarr.open_group(folder / "a.zarr", mode="w", zarr_format=version)
    for name, values in STEPS.items():
        root.create_array(name, data=np.asarray(values), chunks=(2, *np.shape(values)[1:]))


RLDS_STEPS = {
    "action": containers.tensor("float32", 2),
    "force": containers.tensor("int8", 2, encoding="bytes"),
    "time": containers.tensor("int64"),
    "image": containers.tensor("uint8", 32, 96, 3, kind="image"),
    "instruction": {"text": {}},
}
RLDS_EPISODE = {
    "steps/action": np.ones(4),
    "steps/force": [b"ab"] * 2,
    "steps/time": np.arange(2),
    "steps/image": [PNG] * 2,
    "steps/instruction": [b"lift"] * 2,
}
FILES = {
    "mcap": lambda folder: bags.saved(
        folder / "a", bags.mcap_bytes(SENT, types(False), **UNCHECKED)
    ),
    "mcap_zstd": lambda folder: bags.write_ros2(
        folder / "a", SENT, types(False), "MCAP", "MESSAGE"
    ),
    "ros1": lambda folder: bags.write_ros1(folder / "a.bag", SENT, types(True), chunk_size=2000),
    "ros1_lz4": lambda folder: bags.write_ros1(folder / "a_0.bag", SENT, types(True), "LZ4"),
    "sqlite": lambda folder: bags.write_ros2(folder / "a", SENT, types(False)),
    "lerobot_2": partial(containers.write_v2, lengths=[3]),
    "lerobot_3": partial(containers.write_v3, lengths=[2, 2]),
    "hdf5": hdf5,
    "zarr_2": partial(replay_buffer, version=2),
    "zarr_3": partial(replay_buffer, version=3),
    "npz": lambda folder: np.savez(folder / "a.npz", **STEPS, task=["a"] * 4, fps=5),
    "npz_deflate": lambda folder: np.savez_compressed(folder / "a.npz", **STEPS),
    "csv": lambda folder: (folder / "a.csv").write_text(TABLE),
    "rlds": lambda folder: containers.write_rlds(folder, RLDS_STEPS, [RLDS_EPISODE]),
    "video": lambda folder: record(folder / "a.mkv", [[numbered(1)] * 9], [hiss(0, 0.2)]),
    "sound": lambda folder: record(folder / "a.wav", sounds=[hiss(0, 0.05)]),
}


def channels(encoding):
    """Each channel of an encoding, with a message for it."""
    if encoding == "json":
        image = {"encoding": "mono8", "width": 1, "height": 1, "data": "AA=="}
        cloud = {"point_stride": 1, "fields": [{"name": "x", "offset": 0, "type": 1}], "data": [1]}
        plain = {"timestamp": {"sec": 1, "nsec": 2}, "name": ["a"], "position": [1.5], "on": True}
        moves = {"transforms": [{"parent_frame_id": "a", "child_frame_id": "b", "rotation": 1}]}
        made = {"RawImage": image, "PointCloud": cloud, "A": plain, "FrameTransforms": moves}
        return [
            (name, "jsonschema", b"{}", json.dumps(each).encode()) for name, each in made.items()
        ]
    if encoding == "protobuf":
        described, message = FileDescriptorSet(), Struct()
        Struct.DESCRIPTOR.file.CopyToProto(described.file.add())
        message.update({"a": [1, "b", {"c": True}]})
        stored = described.SerializeToString(), message.SerializeToString()
        return [(Struct.DESCRIPTOR.full_name, "protobuf", *stored)]
    if encoding == "idl":
        idl = b"module a { module msg { struct A { sequence<double> b; string<4> c; }; }; };"
        return [("a/msg/A", "ros2idl", idl, b"\0\1\0\0" + bytes(4) + b"\2\0\0\0c\0")]
    store = types(encoding == "ros1")
    return [
        (name, "msg", store.definition(name).encode(), store.serialize(name, fields))
        for name, fields in MESSAGES.items()
    ]


def assert_read_or_refused(folder):
    """The timer counts CPU time, and ends the process: a hang in C would ignore an exception."""
    signal.setitimer(signal.ITIMER_PROF, MOST_CPU_S)
    try:
        for source in find_logs(folder):
            with suppress(UnreadableLogError):
                identify(source)
                log = read(source)
                for name, table in log.streams.items():
                    table.validate(full=True)
                    assert (np.diff(log.times(name)) >= 0).all()
                    if log.roles[name] in MEDIA_ROLES:
                        times = [each.log_time_ns for each in read_frames(source, name, DEFAULTS)]
                        assert times == log.times(name).tolist()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


@pytest.mark.parametrize("target", FILES)
def test_a_damaged_file_is_read_or_refused(tmp_path, target):
    FILES[target](tmp_path)
    whole = {path: path.read_bytes() for path in sorted(tmp_path.rglob("*")) if path.is_file()}
    chance = random.Random(SEED + target)
    for _ in range(CASES):
        path = chance.choice(list(whole))
        path.write_bytes(mutated(whole[path], chance))
        assert_read_or_refused(tmp_path)
        path.write_bytes(whole[path])


@pytest.mark.parametrize("encoding", ["cdr", "ros1", "idl", "json", "protobuf"])
def test_a_damaged_message_or_definition_costs_no_row(tmp_path, encoding):
    chance, whole = random.Random(SEED + encoding), channels(encoding)
    for _ in range(CASES):
        name, language, schema, message = chance.choice(whole)
        schema = mutated(schema, chance) if chance.random() < 0.3 else schema
        channel = (encoding.replace("idl", "cdr"), name, language, schema)
        payloads = [mutated(message, chance), message, mutated(message, chance)]
        if encoding in ("cdr", "ros1") and "Image" not in name and chance.random() < 0.3:
            payloads = payloads[:1] * FEWEST_MESSAGES
        messages = [("/a", row, data) for row, data in enumerate(payloads)]
        path = bags.saved(tmp_path / "a.mcap", bags.raw_mcap({"/a": channel}, messages))
        assert_read_or_refused(tmp_path)
        assert read(path).times("/a").tolist() == list(range(len(payloads)))


def test_a_damaged_example_under_a_valid_crc_is_read_or_refused(tmp_path):
    chance, shard = random.Random(SEED), FILES["rlds"](tmp_path)
    for _ in range(CASES):
        shard.write_bytes(containers.record(mutated(containers.example(RLDS_EPISODE), chance)))
        assert_read_or_refused(tmp_path)
