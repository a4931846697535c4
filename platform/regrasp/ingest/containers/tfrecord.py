"""TFRecord files: each record is its length, that length's CRC, its data and the data's CRC."""

import struct
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import google_crc32c

from regrasp.ingest.errors import COPY_AGAIN, DamageError
from regrasp.ingest.limits import MIB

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


def declared_size(header: bytes) -> int | None:
    """The size of a record's data, if these bytes are a whole and undamaged header."""
    if len(header) < HEADER.size:
        return None
    size, crc = HEADER.unpack(header)
    return int(size) if crc == _masked_crc(header[:-CRC_BYTES]) else None


def record_offsets(path: Path) -> Iterator[int]:
    """Where each record starts. The last may be cut off or damaged: reading it says which."""
    with path.open("rb") as file:
        at, end = 0, path.stat().st_size
        while at < end:
            yield at
            file.seek(at)
            if not (size := declared_size(file.read(HEADER.size))):
                return
            at += HEADER.size + size + CRC_BYTES


def read_example(path: Path, offset: int) -> Mapping[str, Any]:
    """A record's features by name, each with its lists `bytes`, `floats` and `ints`."""
    from google.protobuf.message import DecodeError

    with path.open("rb") as file:
        file.seek(offset)
        if (size := declared_size(file.read(HEADER.size))) is None:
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
