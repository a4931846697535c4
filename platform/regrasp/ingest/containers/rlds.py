"""RLDS datasets as TensorFlow Datasets stores them: a record for each episode, in flat lists.

In a TFRecord file each record is its length, that length's CRC, its data and the data's CRC.
"""

import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from math import prod
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError

from regrasp.core.roles import Role
from regrasp.ingest.bags.storage.compression import first_bytes
from regrasp.ingest.containers.recording import LogBuilder, Media, Steps, StepTimes, decoded
from regrasp.ingest.errors import COPY_AGAIN, DamageError, UndecodableError
from regrasp.ingest.limits import MIB, WorkBudget, read_metadata
from regrasp.ingest.pictures import Picture
from regrasp.ingest.source import Claim, LogSource
from regrasp.ingest.tables.clock import find_time_column
from regrasp.profile.logs import LogSettings
from regrasp.storage.outages import suppress_damage

FEATURES = "features.json"
STEPS = "steps/"
NUMBER_TYPES = {np.dtype(code).name for code in "?bBhHiIqQefd"}

HEADER = struct.Struct("<QI")
CRC_BYTES = 4
CRC_MASK = 0xA282EAD8
LARGEST_EPISODE = 2_047 * MIB
"""Protocol Buffers allows no more."""

# As much of TensorFlow's `Example` as it takes to parse one.
EXAMPLE = """
    name: "example.proto" syntax: "proto3"
    message_type { name: "Bytes"
        field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES } }
    message_type { name: "Floats"
        field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT } }
    message_type { name: "Ints"
        field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
    message_type { name: "Feature"
        field { name: "bytes" number: 1 type_name: "Bytes" }
        field { name: "floats" number: 2 type_name: "Floats" }
        field { name: "ints" number: 3 type_name: "Ints" } }
    message_type { name: "Named"
        field { name: "name" number: 1 type: TYPE_STRING }
        field { name: "feature" number: 2 type_name: "Feature" } }
    message_type { name: "Features"
        field { name: "named" number: 1 label: LABEL_REPEATED type_name: "Named" } }
    message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }
"""


class TensorShape(BaseModel, defer_build=True):
    dimensions: tuple[int, ...] = ()


class Tensor(BaseModel, defer_build=True):
    shape: TensorShape = TensorShape()
    dtype: str = "int64"
    encoding: str = "none"


class RldsFeature(BaseModel, defer_build=True):
    """A node of `features.json`. Each sets one of these fields, or none if it is not read."""

    group: "RldsFeature | None" = Field(None, alias="featuresDict")
    features: "dict[str, RldsFeature]" = {}
    sequence: "RldsFeature | None" = None
    feature: "RldsFeature | None" = None
    tensor: Tensor | None = None
    label: Tensor | None = Field(None, alias="classLabel")
    image: Tensor | None = None
    text: Any = None

    def leaves(self, path: str = "") -> Iterator[tuple[str, "RldsFeature"]]:
        """The features by their names in a record. Of sequences, only that of steps is entered."""
        if self.group:
            for name, feature in self.group.features.items():
                yield from feature.leaves(f"{path}{name}/")
        elif path == STEPS and self.sequence and self.sequence.feature:
            yield from self.sequence.feature.leaves(path)
        else:
            yield path.removesuffix("/"), self


def find_rlds(root: Path, files: Sequence[Path], settings: LogSettings) -> Claim:
    described = {file.parent for file in files if file.name == FEATURES}
    sources = []
    for file in files:
        is_described = bool(described) and file.parent in described
        is_named = ".tfrecord" in file.name
        if is_named or (is_described and _declared_size(first_bytes(file, HEADER.size))):
            offsets = [0]
            with suppress_damage(OSError):
                offsets = list(_record_offsets(file)) or offsets
            shard = file.relative_to(root).as_posix()
            sources += [
                LogSource(f"{shard}/episode_{number:06}", "rlds", (file,), str(offset))
                for number, offset in enumerate(offsets)
            ]
    return Claim(sources)


@contextmanager
def open_rlds(source: LogSource, settings: LogSettings) -> Iterator[LogBuilder]:
    (path,) = source.files
    features, example = _features(path.with_name(FEATURES)), _read_example(path, int(source.part))
    recording, budget = LogBuilder(settings), WorkBudget(path.stat().st_size)
    arrays = {}
    for name, feature in features.items():
        try:
            arrays[name] = _rows(feature, example.get(name), budget)
        except UndecodableError as error:
            recording.leave_out(name.removeprefix(STEPS), str(error))
    clock = _take_clock(arrays, settings)
    for name, rows in arrays.items():
        count = min(len(rows), len(clock.values)) if clock else len(rows)
        stream, steps = name.removeprefix(STEPS), Steps(np.arange(count), clock)
        if image := features[name].image:
            decode = _float_pixels if image.dtype == "float32" else decoded
            recording.add_images(stream, rows[:count].tolist, steps, decode)
        elif rows.dtype.kind == "O":
            recording.add_text(stream, rows[:count], steps)
        else:
            recording.add(stream, rows, steps)
    _ignore_placeholders(recording, arrays)
    yield recording


def _features(path: Path) -> dict[str, RldsFeature]:
    try:
        features = dict(RldsFeature.model_validate_json(read_metadata(path)).leaves())
    except (OSError, ValidationError) as error:
        raise DamageError(f"has no valid {FEATURES} beside it. Copy the whole dataset.") from error
    if not any(name.startswith(STEPS) for name in features):
        raise DamageError(f'is no RLDS episode: {FEATURES} lists no "steps". Convert it to RLDS.')
    return features


def _rows(feature: RldsFeature, stored: Any, budget: WorkBudget) -> NDArray[Any]:
    """A feature's flat list as a row for each step. Text and image files stay bytes."""
    tensor = feature.tensor or feature.label
    if stored is None or not (tensor or feature.image or feature.text is not None):
        raise UndecodableError("it is missing, or is no tensor, image or text")
    if tensor is None or (tensor.dtype == "string" and prod(tensor.shape.dimensions) == 1):
        return np.array(list(stored.bytes.value), object)
    shape = tensor.shape.dimensions
    if tensor.dtype not in NUMBER_TYPES or min(shape, default=1) < 1:
        raise UndecodableError("it is no array of numbers of one size")
    try:
        if tensor.encoding == "none":
            listed = stored.floats if tensor.dtype.startswith("float") else stored.ints
            values = np.array(listed.value).astype(tensor.dtype)
        else:
            data = (_inflate(encoded, tensor.encoding, budget) for encoded in stored.bytes.value)
            values = np.frombuffer(b"".join(data), tensor.dtype)
        return values.reshape(-1, *shape)
    except (ValueError, zlib.error) as error:
        raise UndecodableError(f"its values do not fill its shape {shape}") from error


def _inflate(data: bytes, encoding: str, budget: WorkBudget) -> bytes:
    if encoding == "zlib":
        data = zlib.decompressobj().decompress(data, budget.bytes + 1)
        budget.spend_bytes(len(data))
    return data


def _take_clock(arrays: dict[str, NDArray[Any]], settings: LogSettings) -> StepTimes | None:
    """RLDS has no place for time, but some datasets add one to each step."""
    scalars = {
        name.rpartition("/")[-1]: name
        for name, rows in arrays.items()
        if name.startswith(STEPS) and rows.size == len(rows) > 0 and rows.dtype.kind in "iuf"
    }
    name = find_time_column(list(scalars), settings)
    return StepTimes(name, arrays.pop(scalars[name]).ravel()) if name else None


def _ignore_placeholders(recording: LogBuilder, arrays: dict[str, NDArray[Any]]) -> None:
    """Every episode must have every camera, so Bridge flags the black ones that only stand in."""
    for name, stream in recording.streams.items():
        flag = arrays.get(f"episode_metadata/has_{name.rpartition('/')[-1]}")
        if isinstance(stream, Media) and flag is not None and not flag.any():
            recording.streams[name] = replace(stream, role=Role.IGNORE)


def _float_pixels(data: bytes) -> Picture:
    """TFDS stores the four bytes of each float as the four colours of a PNG."""
    colours = decoded(data, "RGBA")
    return None if colours is None or colours.ndim < 3 else colours.view("<f4")[..., 0]


def _declared_size(header: bytes) -> int | None:
    """The size of a record's data, if these bytes are a whole and undamaged header."""
    if len(header) < HEADER.size:
        return None
    size, crc = HEADER.unpack(header)
    return int(size) if crc == _masked_crc(header[:-CRC_BYTES]) else None


def _record_offsets(path: Path) -> Iterator[int]:
    """Where each record starts. The last may be cut off or damaged: reading it says which."""
    with path.open("rb") as file:
        at, end = 0, path.stat().st_size
        while at < end:
            yield at
            file.seek(at)
            if not (size := _declared_size(file.read(HEADER.size))):
                return
            at += HEADER.size + size + CRC_BYTES


def _read_example(path: Path, offset: int) -> Mapping[str, Any]:
    """A record's features by name, each with its lists `bytes`, `floats` and `ints`."""
    from google.protobuf.message import DecodeError

    with path.open("rb") as file:
        file.seek(offset)
        if (size := _declared_size(file.read(HEADER.size))) is None:
            raise DamageError(f"starts no TFRecord, so the rest of its file is lost. {COPY_AGAIN}")
        if size > LARGEST_EPISODE:
            raise DamageError(f"declares {size:,} bytes, past the limit of 2 GiB. {COPY_AGAIN}")
        if offset + HEADER.size + size + CRC_BYTES > path.stat().st_size:
            raise DamageError(f"is truncated: its file ends in the middle of it. {COPY_AGAIN}")
        data = file.read(size)
        if int.from_bytes(file.read(CRC_BYTES), "little") != _masked_crc(data):
            raise DamageError(f"is damaged: it fails its CRC check. {COPY_AGAIN}")
    try:
        return {named.name: named.feature for named in _example().FromString(data).features.named}
    except DecodeError as error:
        raise DamageError("is no TensorFlow Example. Write the dataset with TFDS.") from error


def _masked_crc(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return (((crc >> 15) | (crc << 17)) + CRC_MASK) & 0xFFFF_FFFF


@cache
def _example() -> Any:
    from google.protobuf import descriptor_pb2, message_factory, text_format

    described = text_format.Parse(EXAMPLE, descriptor_pb2.FileDescriptorProto())
    return message_factory.GetMessages([described])["Example"]
