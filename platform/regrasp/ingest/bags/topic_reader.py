"""The batches of one topic as rows of its stream, or as frames."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import ByteArray, Int64Array
from regrasp.core.records import LOG_TIME, STAMP, Frame
from regrasp.core.roles import Role, role_by_name
from regrasp.ingest.bags.bag import Bag
from regrasp.ingest.bags.columns import Columns, stamps_ns
from regrasp.ingest.bags.decoding.json_text import JsonDecoder
from regrasp.ingest.bags.decoding.ros import OffsetCursor, RosDecoder, as_rows
from regrasp.ingest.bags.flatten import Flattener, Naming
from regrasp.ingest.bags.media import readers
from regrasp.ingest.bags.media.audio import SoundFormat
from regrasp.ingest.bags.media.message import MediaMessage
from regrasp.ingest.bags.media.readers import MEDIA_KINDS, ImageReader, MediaReader, SoundReader
from regrasp.ingest.bags.messages import Decoded, MessageBatch, Topic
from regrasp.ingest.bags.roles import KINDS
from regrasp.ingest.bags.services import service_event
from regrasp.ingest.bags.transforms import TRANSFORM_KINDS, transform_columns, transform_stamps
from regrasp.ingest.errors import UndecodableError
from regrasp.ingest.limits import MOST_ARRAY_COLUMNS, MOST_BYTE_COLUMNS, WorkBudget

SERIAL = "\0serial"
"""A column that orders rows of equal time, until a stream is complete."""
MISFIT = "they do not fit the definition of their type"

Decoder = Callable[[pa.LargeBinaryArray], Decoded]


@dataclass(frozen=True)
class Layout:
    """Where the numbers lie in messages that differ in nothing else."""

    cursor: OffsetCursor
    stamps: list[int]
    """The message's own, and any others that must equal it."""
    cells: dict[str, pa.Scalar]


class TopicReader:
    """Decodes what it can of a topic. The other messages keep their times, and are counted."""

    def __init__(
        self, topic: Topic, bag: Bag, by_place: frozenset[str] = frozenset(), measures: bool = True
    ) -> None:
        """Without `measures`, the rows of media lack the figures that take their content."""
        self.topic = topic
        is_not_media = partial(bag.settings.is_not_media, topic.name)
        is_keyed = topic.kind not in KINDS[Role.IGNORE] | KINDS[Role.TEXT]
        naming = Naming(bag.settings.as_stored, is_keyed, by_place)
        self.flattener = Flattener(_most_data_bytes(topic), is_not_media, naming)
        self._measures = measures
        self.media: MediaReader | None = None
        self.undecoded = 0
        self.cause = MISFIT
        self._bag = bag
        self._decoder: Decoder | None = None
        self._layout: Layout | None = None
        if isinstance(found := _shared_decoder(topic, bag), str):
            self.cause = found
        else:
            self._decoder = found

    def tables(self, batch: MessageBatch) -> list[pa.Table]:
        """A row for each message, or for each stamp of its transforms, in no particular order."""
        tables, undecoded = [], np.ones(len(batch), bool)
        try:
            if alike := self._by_layout(batch):
                return [_table(batch, slice(None), *alike)]
            for rows, messages in self._decode(batch):
                if self.topic.kind in TRANSFORM_KINDS:
                    decoded = transform_columns(messages, not self._bag.settings.as_stored)
                else:
                    decoded = self._columns(messages, batch.log_time_ns[rows])
                tables.append(_table(batch, rows, *decoded))
                undecoded[rows] = False
        except UndecodableError as error:
            self.cause = str(error)
        if len(rows := np.flatnonzero(undecoded)):
            self.undecoded += len(rows)
            tables.append(_table(batch, rows, np.zeros(len(rows), np.int64), {}))
        return tables

    def frames(self, batch: MessageBatch) -> Iterator[Frame | int]:
        """The content of each message in turn, or its time if it cannot be decoded."""
        decoded: dict[int, MediaMessage] = {}
        with suppress(ValueError):
            for rows, messages in self._decode(batch):
                fields = readers.media_fields(messages) if self.media else {}
                decoded |= {row: MediaMessage(fields, at) for at, row in enumerate(rows.tolist())}
        for row, time_ns in enumerate(batch.log_time_ns.tolist()):
            frame = None
            if self.media and row in decoded:
                with suppress(ValueError):
                    frame = self.media.frame(decoded[row], time_ns)
            yield frame or time_ns

    def holds_video(self, batch: MessageBatch) -> bool:
        """Whether the first message is a packet of video."""
        with suppress(ValueError):
            for _, messages in self._decode(batch[:1]):
                first = MediaMessage(readers.media_fields(messages), 0)
                return isinstance(self.media, ImageReader) and bool(readers.video_codec(first))
        return False

    def stated_sound_format(self, batch: MessageBatch) -> SoundFormat | None:
        """What the first message of an `AudioInfo` topic states."""
        for _, messages in self._decode(batch[:1]):
            return readers.sound_format(MediaMessage(readers.media_fields(messages), 0))
        return None

    def completed(self, tables: list[pa.Table]) -> list[pa.Table]:
        """The stream's tables, once no message follows. Only then is a video decoded to its end."""
        if isinstance(self.media, ImageReader) and (video := self.media.video):
            tables = video.completed(tables)
            if video.lost:
                self.undecoded, self.cause = self.undecoded + video.lost, video.cause
        return tables

    @property
    def has_layouts(self) -> bool:
        """Whether its messages' numbers may lie at fixed offsets, and name no columns."""
        is_ros = isinstance(self._decoder, RosDecoder)
        return is_ros and self.topic.kind not in MEDIA_KINDS and not self.flattener.reads_values

    def layout_of(self, message: bytes, others: ByteArray | None = None) -> Layout | None:
        """A message's layout, if it has one that the `others`, as messages x bytes, share."""
        found = isinstance(self._decoder, RosDecoder) and self._decoder.locate(message)
        if not found or (others is not None and not found[0].fits(others)):
            return None
        (stamp,), columns = self._columns(found[1], np.zeros(1, np.int64))
        if self.flattener.reads_values or any(own.null_count for own in columns.values()):
            return None
        stamps = [stamp]
        if self.topic.kind in TRANSFORM_KINDS:
            stamps += transform_stamps(found[1])[1:].tolist()
        return Layout(found[0], stamps, {name: column[0] for name, column in columns.items()})

    def _by_layout(self, batch: MessageBatch) -> tuple[Int64Array, Columns] | None:
        """The stamps and columns, if the messages differ in nothing but their numbers."""
        if not self.has_layouts or (rows := as_rows(batch.payloads)) is None:
            return None
        if not (self._layout and self._layout.cursor.fits(rows)):
            if not (layout := self.layout_of(rows[0].tobytes(), rows)):
                return None
            self._layout = layout
        cursor, (stamp, *others) = self._layout.cursor, self._layout.stamps
        if not cursor.are_equal(rows, stamp, others):
            return None
        return cursor.stamps_ns(rows, stamp), cursor.columns(rows, self._layout.cells)

    def _decode(self, batch: MessageBatch) -> Decoded:
        for rows, messages in self._decoder(batch.payloads) if self._decoder else ():
            self.media = self.media or readers.reader_for(
                self.topic, messages, self._sound_format, as_stored=self._bag.settings.as_stored
            )
            yield rows, messages

    def _columns(self, messages: pa.StructArray, time_ns: Int64Array) -> tuple[Int64Array, Columns]:
        if self.media:
            fields = readers.media_fields(messages)
            return stamps_ns(messages), self._figures(self.media, fields, time_ns)
        if self.topic.kind in TRANSFORM_KINDS:
            return transform_columns(messages, own_stamps=False)
        if self.topic.kind.endswith("_Event") and (event := service_event(messages)) is not None:
            messages = event
        columns = self.flattener(messages)
        if self.topic.kind in KINDS[Role.CALIBRATION]:
            columns = {name.lower(): values for name, values in columns.items()}
        return stamps_ns(messages), columns

    def _figures(self, media: MediaReader, fields: Columns, time_ns: Int64Array) -> Columns:
        rows = []
        if self._measures:
            rows = (isinstance(media, SoundReader) and media.all_figures(fields)) or [
                self._measured(media, MediaMessage(fields, row), row_ns)
                for row, row_ns in enumerate(time_ns.tolist())
            ]
        columns = {}
        if isinstance(fields.get("frame_id"), pa.StringArray):
            columns["frame_id"] = fields["frame_id"]
        if isinstance(fields.get("seq"), pa.IntegerArray):
            columns["header.seq"] = fields["seq"]
        for name in dict.fromkeys(name for figures in rows for name in figures):
            columns[name] = pa.array([figures.get(name) for figures in rows])
        return columns

    def _measured(self, media: MediaReader, message: MediaMessage, time_ns: int) -> dict[str, Any]:
        try:
            return media.figures(message, media.frame(message, time_ns))
        except ValueError as error:
            self.undecoded += 1
            self.cause = str(error)
            return {}

    def _sound_format(self) -> SoundFormat | None:
        """What the sound's `AudioInfo` topic states. It is sent at the start."""
        if info := info_for(self.topic, self._bag.topics):
            for batch in self._bag.again().pieces(info.__eq__):
                if stated := TopicReader(info, self._bag).stated_sound_format(batch):
                    return stated
        return None


def info_for(sound: Topic, topics: Iterable[Topic]) -> Topic | None:
    """The `AudioInfo` topic with the most similar name."""
    words = set(sound.name.split("/"))
    infos = (topic for topic in topics if topic.kind == "AudioInfo")
    return max(infos, key=lambda info: len(words & set(info.name.split("/"))), default=None)


def _table(
    batch: MessageBatch, rows: Int64Array | slice, stamps: Int64Array, columns: Columns
) -> pa.Table:
    """A message without a stamp of its own has the time it was sent, or else was received."""
    received, sent = batch.log_time_ns[rows], batch.publish_time_ns[rows]
    if not stamps.all():
        stamps = np.where(stamps != 0, stamps, np.where(sent > 0, sent, received))
    times = {LOG_TIME: received, STAMP: stamps, SERIAL: batch.serial[rows]}
    own = {f"message.{name}" if name in times else name: column for name, column in columns.items()}
    return pa.table({**times, **own})


def _most_data_bytes(topic: Topic) -> int:
    if role_by_name(f"{topic.name} {topic.kind}") is Role.TACTILE:
        return MOST_ARRAY_COLUMNS
    return MOST_BYTE_COLUMNS if topic.kind in ("UInt8MultiArray", "ByteMultiArray") else 0


def _shared_decoder(topic: Topic, bag: Bag) -> Decoder | str:
    """The decoder of the topic's type, or why it has none. A definition is parsed once a bag."""
    if (kind := replace(topic, name="")) not in bag.decoders:
        try:
            bag.budget.spend_definition(len(topic.schema))
            bag.decoders[kind] = _decoder_for(kind, bag.budget, bag.settings.definitions)
        except UndecodableError as error:
            bag.decoders[kind] = str(error)
    found: Decoder | str = bag.decoders[kind]
    return found


def _decoder_for(topic: Topic, budget: WorkBudget, definitions: Mapping[str, str]) -> Decoder:
    """`definitions` has the `.msg` text of ROS types, for those that the bag does not define."""
    match topic.encoding:
        case "cdr" | "ros1":
            return RosDecoder(topic, budget, definitions)
        case "json":
            return JsonDecoder(topic, budget)
        case "protobuf":
            from regrasp.ingest.bags.decoding.protobuf import ProtobufDecoder

            return ProtobufDecoder(topic, budget)
    raise UndecodableError(
        f"their encoding is {topic.encoding[:40]!r}, and not one of cdr, ros1, json and protobuf"
    )
