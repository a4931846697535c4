"""Random types, values and files give what rosbags and mcap make of them."""

import io
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mcap.reader import make_reader
from mcap.writer import CompressionType, IndexType
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores

from regrasp.core.records import LOG_TIME, STAMP
from regrasp.ingest.bags.decoding.ros import FEWEST_MESSAGES
from regrasp.ingest.reader import read
from tests.ingest.bags.writing import (
    START_NS,
    Sent,
    Types,
    raw_mcap,
    saved,
    series,
    write,
    write_ros1,
)

VALUES = {
    **{f"int{n}": st.integers(-(2 ** (n - 1)), 2 ** (n - 1) - 1) for n in (8, 16, 32, 64)},
    **{f"uint{n}": st.integers(0, 2**n - 1) for n in (8, 16, 32, 64)},
    "float32": st.floats(width=32, allow_nan=False),
    "float64": st.floats(allow_nan=False),
    "bool": st.booleans(),
    "string": st.text("aé字 ", max_size=9),
}
ROOT = "made/msg/T2"
patient = settings(suppress_health_check=list(HealthCheck))


@st.composite
def typed_messages(draw):
    """Three types, each of which may use those before it, and messages of the last."""
    values, definitions = dict(VALUES), {}
    for level in range(3):
        nested = [f"T{each}" for each in range(level)] * 4
        lines, fields = [], {}
        for number in range(draw(st.integers(1, 4))):
            type_name = draw(st.sampled_from([*nested, "string", *VALUES]))
            suffix, item = draw(st.sampled_from(["", "[]", "[2]"])), values[type_name]
            sizes = {"min_size": 2, "max_size": 2} if suffix == "[2]" else {"max_size": 3}
            fields[f"f{number}"] = st.lists(item, **sizes) if suffix else item
            lines.append(f"{type_name}{suffix} f{number}")
        definitions[f"made/msg/T{level}"] = "\n".join(lines)
        values[f"T{level}"] = st.fixed_dictionaries(fields)
    return definitions, draw(st.lists(values["T2"], min_size=1, max_size=4))


def flat(value, path=""):
    if isinstance(value, dict | list):
        pairs = value.items() if isinstance(value, dict) else enumerate(value)
        return {k: v for key, item in pairs for k, v in flat(item, f"{path}.{key}").items()}
    return {path[1:]: value}


def rows_of(log, stream):
    rows = log.streams[stream].drop_columns([LOG_TIME, STAMP]).to_pylist()
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


@pytest.mark.parametrize("storage", ["mcap", "ros1", "ros2_sqlite"])
@patient
@given(typed_messages())
def test_any_type_gives_back_the_values_that_rosbags_wrote(storage, made):
    definitions, messages = made
    types = Types(storage == "ros1", definitions, Stores.EMPTY)
    with TemporaryDirectory() as folder:
        log = read(write(Path(folder), storage, series("/made", ROOT, messages), types))
    assert not log.warnings
    assert rows_of(log, "/made") == [flat(message) for message in messages]


def renumbered(value, row):
    """The same strings and lengths, with other numbers in odd rows."""
    if isinstance(value, dict):
        return {name: renumbered(each, row) for name, each in value.items()}
    if isinstance(value, list):
        return [renumbered(each, row) for each in value]
    if isinstance(value, str) or row % 2 == 0:
        return value
    return not value if isinstance(value, bool) else -value if isinstance(value, float) else row


@pytest.mark.parametrize("wire", ["ros1", "little", "big"])
@settings(patient, max_examples=20)
@given(typed_messages())
def test_many_messages_of_one_layout_give_the_values_that_rosbags_wrote(wire, made):
    definitions, (model, *_) = made
    types = Types(wire == "ros1", definitions, Stores.EMPTY)
    options = {} if types.is_ros1 else {"little_endian": wire == "little"}
    messages = [renumbered(model, row) for row in range(3)]
    payloads = [types.serialize(ROOT, each, **options) for each in messages]
    with TemporaryDirectory() as folder:
        few, many = (
            read(write(Path(folder), "mcap", series("/made", ROOT, payloads * times), types))
            for times in (1, FEWEST_MESSAGES // 2)
        )
    assert rows_of(many, "/made") == list(map(flat, messages)) * (FEWEST_MESSAGES // 2)
    assert many.streams["/made"].schema == few.streams["/made"].schema


@patient
@given(typed_messages())
def test_byte_orders_may_mix_and_a_short_message_costs_only_itself(made):
    definitions, messages = made
    types = Types(False, definitions, Stores.EMPTY)
    payloads = [
        types.serialize(ROOT, message, little_endian=bool(row % 2))
        for row, message in enumerate(messages)
    ]
    with TemporaryDirectory() as folder:
        sent = series("/made", ROOT, [payloads[-1][:-1], *payloads, payloads[0][:-1]])
        log = read(write(Path(folder), "mcap", sent, types))
    assert rows_of(log, "/made") == [{}, *map(flat, messages), {}]
    assert [(each.kind, each.value) for each in log.warnings] == [("undecodable", 2)]


traffic = st.lists(
    st.tuples(st.sampled_from("abc"), st.integers(0, 20), st.text("xyz", max_size=40)),
    min_size=1,
    max_size=60,
)


@given(
    traffic,
    st.fixed_dictionaries(
        {
            "chunk_size": st.sampled_from([1, 200, 2**20]),
            "compression": st.sampled_from(CompressionType),
            "index_types": st.sampled_from([IndexType.ALL, IndexType.NONE]),
            "use_chunking": st.booleans(),
            "use_statistics": st.booleans(),
            "enable_crcs": st.booleans(),
            "enable_data_crcs": st.booleans(),
        }
    ),
)
def test_any_mcap_layout_gives_the_messages_that_mcap_reads(sent, options):
    channels = dict.fromkeys("abc", ("json", "Note", "jsonschema", b"{}"))
    messages = [(topic, START_NS + ns, json.dumps({"note": t}).encode()) for topic, ns, t in sent]
    data = raw_mcap(channels, messages, **options)
    with TemporaryDirectory() as folder:
        log = read(saved(Path(folder, "log.mcap"), data))
    for topic in "abc":
        theirs = make_reader(io.BytesIO(data)).iter_messages([topic], log_time_order=False)
        expected = [(each.log_time, json.loads(each.data)["note"]) for _, _, each in theirs]
        ours = [(row[LOG_TIME], row["note"]) for row in log.streams[topic].to_pylist()]
        assert ours == sorted(expected, key=lambda pair: pair[0])


@given(traffic, st.sampled_from([None, "LZ4", "BZ2"]), st.sampled_from([1, 300, 2**20]))
def test_any_ros1_layout_gives_the_messages_that_rosbags_reads(sent, compression, chunk_size):
    messages = [
        Sent(f"/{to}", "std_msgs/msg/String", {"data": t}, START_NS + ns) for to, ns, t in sent
    ]
    with TemporaryDirectory() as folder:
        path = write_ros1(Path(folder, "log.bag"), messages, None, compression, chunk_size)
        log = read(path)
        with AnyReader([path]) as reader:
            expected = [
                (connection.topic, time_ns, reader.deserialize(data, connection.msgtype).data)
                for connection, time_ns, data in reader.messages()
            ]
    ours = [
        (topic, row[LOG_TIME], row["data"])
        for topic, table in log.streams.items()
        for row in table.to_pylist()
    ]
    assert sorted(ours) == sorted(expected)
