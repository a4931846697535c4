"""Whether a log that version 1 of the ingest step stored can be kept without decoding it again."""

import re
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.errors import UnreadableLogError
from regrasp.core.records import Log
from regrasp.core.roles import IMAGE_ROLES, MEDIA_ROLES, Role, is_robot_description
from regrasp.ingest.bags.decoding.shapes import BYTE, Array, Shape, Struct, shapes_of
from regrasp.ingest.bags.media.readers import MEDIA_KINDS
from regrasp.ingest.bags.messages import Topic
from regrasp.ingest.containers.recording import THINNEST_PICTURE
from regrasp.ingest.errors import UndecodableError
from regrasp.ingest.source import LogSource
from regrasp.privacy.personal import holds_names
from regrasp.privacy.screen import screen
from regrasp.privacy.scrub import Stated, people_in, scrub
from regrasp.profile.schema import Profile

DOUBTFUL_FINDINGS = {"withheld", "left_out"}
"""Version 1 left something out, which today may be kept, or is reported in other words."""
TYPES_WITHOUT_BYTES = {"regrasp_msgs/msg/Tactile"}
"""Besides those that ROS itself defines: the simulator's own."""
BYTE_SOUND_TYPE = re.compile(r"audio_common_msgs/(msg/)?AudioData(Stamped)?|foxglove.*RawAudio")
GAP_OF_A_COMMENT = r"(?m)^[ \t\r]*\n|[ \t]\r?$"
"""An empty line, or spaces at the end of one, where version 1 took a comment out of a URDF."""


def still_right(
    stored: Log, source: LogSource, profile: Profile, secret: bytes, stated: Stated
) -> bool:
    """Whether today's ingestion would store the same samples, streams and findings.

    `stored.warnings` must hold the findings that version 1 stored with the samples: only they
    show what it left out. The raw file is not opened, and in doubt the answer is no.
    """
    if profile.logs.not_media or DOUBTFUL_FINDINGS & {finding.kind for finding in stored.warnings}:
        return False
    if not _is_read_as_before(stored, source) or _was_scrubbed(stored):
        return False
    try:
        today = scrub(screen(stored, profile), profile.privacy, secret, stated)
    except UnreadableLogError:
        return False
    # Screening and scrubbing change no value without a finding.
    return today.warnings == stored.warnings and _schemas(today) == _schemas(stored)


def _is_read_as_before(stored: Log, source: LogSource) -> bool:
    """Parquet never is for sure: version 1 passed over some types of column without a trace."""
    match source.format:
        case "csv" | "xlsx":
            has_parquet = any(file.suffix.lower() == ".parquet" for file in source.files)
            return not has_parquet and _has_all_its_lines(stored)
        case "mcap" | "ros1" | "ros2_sqlite":
            return all(_topic_is_read_as_before(stored, stream) for stream in stored.streams)
        case "lerobot" | "rlds" | "hdf5":
            return all(_array_is_read_as_before(stored, stream) for stream in stored.streams)
    return False


def _has_all_its_lines(stored: Log) -> bool:
    """Version 1 took a last word for a cut, and let an open quote swallow the rows below it."""
    if any(finding.kind in ("truncated", "gap") for finding in stored.warnings):
        return False
    return not any(_has_text_like(table, r"[\r\n]") for table in stored.streams.values())


def _topic_is_read_as_before(stored: Log, stream: str) -> bool:
    """Arrays of bytes are now read or reported, and more types of sound are known."""
    topic, role = Topic(stream, stored.types[stream], "cdr"), stored.roles[stream]
    if MEDIA_KINDS.get(topic.kind) is Role.AUDIO:
        return role is Role.AUDIO and bool(BYTE_SOUND_TYPE.fullmatch(topic.type))
    return role in MEDIA_ROLES or not len(stored.streams[stream]) or _has_no_bytes(topic.type)


@cache
def _has_no_bytes(message_type: str) -> bool:
    """Known only of standard types, since the lake does not keep a bag's own definitions."""
    topic = Topic("", message_type, "cdr" if "/msg/" in message_type else "ros1")
    try:
        return not _holds_bytes(next(shapes_of(topic, {})))
    except UndecodableError:
        return message_type in TYPES_WITHOUT_BYTES


def _holds_bytes(shape: Shape) -> bool:
    if isinstance(shape, Array):
        return shape.item == BYTE or _holds_bytes(shape.item)
    return isinstance(shape, Struct) and any(_holds_bytes(field) for _, field in shape.fields)


def _array_is_read_as_before(stored: Log, stream: str) -> bool:
    """Embeddings have a new role, and clouds and thin pictures are tested for colour and sound."""
    table, role = stored.streams[stream], stored.roles[stream]
    if role not in IMAGE_ROLES:
        return role not in (Role.IGNORE, Role.POINT_CLOUD)
    sizes = table.select(["width", "height"]).drop_null()[:1].to_pylist()
    return all(max(size.values()) < THINNEST_PICTURE * min(size.values()) for size in sizes)


def _was_scrubbed(stored: Log) -> bool:
    """Version 1 replaced names and removed a URDF's comments without a finding."""
    for stream, table in stored.streams.items():
        if is_robot_description(stream) and _has_text_like(table, GAP_OF_A_COMMENT):
            return True
        if any(holds_names(stream, column, table[column]) for column in table.column_names):
            return True
    return bool(people_in(stored))


def _has_text_like(table: pa.Table, pattern: str) -> bool:
    texts = (column for column in table.columns if pa.types.is_string(column.type))
    return any(pc.any(pc.match_substring_regex(column, pattern)).as_py() for column in texts)


def _schemas(log: Log) -> dict[str, pa.Schema]:
    return {stream: table.schema for stream, table in log.streams.items()}
