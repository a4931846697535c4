"""The batches of one topic as rows of its stream, or as frames."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from regrasp.arrays import Int64Array
from regrasp.logs.bags.bag import Bag
from regrasp.logs.bags.columns.flatten import Flattener
from regrasp.logs.bags.columns.nested import Columns, stamps_ns
from regrasp.logs.bags.columns.transforms import TRANSFORM_KINDS, transform_columns
from regrasp.logs.bags.decoding.decoders import Decoder, decoder_for
from regrasp.logs.bags.media.audio import SoundFormat
from regrasp.logs.bags.media.message import MediaMessage
from regrasp.logs.bags.media.readers import MediaReader, media_fields, reader_for, sound_format
from regrasp.logs.bags.messages import Batch, Topic
from regrasp.logs.bags.roles import KINDS
from regrasp.logs.faults import UndecodableError
from regrasp.logs.limits import MOST_ARRAY_COLUMNS, MOST_BYTE_COLUMNS
from regrasp.records import LOG_TIME, STAMP, Frame
from regrasp.roles import Role, role_by_name

SERIAL = "\0serial"
"""A column that orders rows of equal time, until a stream is complete."""
MISFIT = "they do not fit the definition of their type"


class TopicReader:
    """Decodes what it can of a topic. The other messages keep their times, and are counted."""

    def __init__(self, topic: Topic, bag: Bag) -> None:
        self.topic = topic
        self.flattener = Flattener(_most_data_bytes(topic))
        self.media: MediaReader | None = None
        self.undecoded = 0
        self.cause = MISFIT
        self._bag = bag
        self._decoder: Decoder | None = None
        try:
            self._decoder = decoder_for(topic, bag.allowance)
        except UndecodableError as error:
            self.cause = str(error)

    def tables(self, batch: Batch) -> list[pa.Table]:
        """One row for each message, in no particular order."""
        tables, undecoded = [], np.ones(len(batch), bool)
        try:
            for rows, messages in self._decode(batch):
                tables.append(
                    _table(batch, rows, *self._columns(messages, batch.log_time_ns[rows]))
                )
                undecoded[rows] = False
        except UndecodableError as error:
            self.cause = str(error)
        if len(rows := np.flatnonzero(undecoded)):
            self.undecoded += len(rows)
            tables.append(_table(batch, rows, np.zeros(len(rows), np.int64), {}))
        return tables

    def frame(self, single: Batch) -> Frame | None:
        """The content of a batch of one message, or None if it cannot be decoded."""
        with suppress(ValueError):
            for _, messages in self._decode(single):
                if self.media:
                    message = MediaMessage(media_fields(messages), 0)
                    return self.media.frame(message, int(single.log_time_ns[0]))
        return None

    def _decode(self, batch: Batch) -> Iterator[tuple[Int64Array, pa.StructArray]]:
        for rows, messages in self._decoder(batch.payloads) if self._decoder else ():
            self.media = self.media or reader_for(self.topic, messages, self._sound_format)
            yield rows, messages

    def _columns(
        self, messages: pa.StructArray, log_time_ns: Int64Array
    ) -> tuple[Int64Array, Columns]:
        if self.media:
            return stamps_ns(messages), self._figures(self.media, messages, log_time_ns)
        if self.topic.kind in TRANSFORM_KINDS:
            return transform_columns(messages)
        columns = self.flattener(messages)
        if self.topic.kind in KINDS[Role.CALIBRATION]:
            columns = {name.lower(): values for name, values in columns.items()}
        return stamps_ns(messages), columns

    def _figures(
        self, media: MediaReader, messages: pa.StructArray, log_time_ns: Int64Array
    ) -> Columns:
        fields = media_fields(messages)
        rows: list[dict[str, Any]] = []
        for row, time_ns in enumerate(log_time_ns.tolist()):
            message = MediaMessage(fields, row)
            try:
                rows.append(media.figures(message, media.frame(message, time_ns)))
            except ValueError as error:
                rows.append({})
                self.undecoded += 1
                self.cause = str(error)
        columns = {}
        if isinstance(fields.get("frame_id"), pa.StringArray):
            columns["frame_id"] = fields["frame_id"]
        if isinstance(fields.get("seq"), pa.IntegerArray):
            columns["header.seq"] = fields["seq"]
        for name in dict.fromkeys(name for figures in rows for name in figures):
            columns[name] = pa.array([figures.get(name) for figures in rows])
        return columns

    def _sound_format(self) -> SoundFormat | None:
        """What the `AudioInfo` topic with the most similar name states."""
        stated = {}
        for batch in self._bag.again().batches(lambda topic: topic.kind == "AudioInfo"):
            for _, messages in decoder_for(batch.topic, self._bag.allowance)(batch[:1].payloads):
                shared = len(set(batch.topic.name.split("/")) & set(self.topic.name.split("/")))
                stated[shared] = sound_format(MediaMessage(media_fields(messages), 0))
        return stated[max(stated)] if stated else None


def _table(batch: Batch, rows: Int64Array, stamps: Int64Array, columns: Columns) -> pa.Table:
    """A message without a stamp of its own has the time it was sent, or else was received."""
    received, sent = batch.log_time_ns[rows], batch.publish_time_ns[rows]
    stamps = np.where(stamps != 0, stamps, np.where(sent > 0, sent, received))
    times = {LOG_TIME: received, STAMP: stamps, SERIAL: batch.serial[rows]}
    own = {f"message.{name}" if name in times else name: each for name, each in columns.items()}
    return pa.table({**times, **own})


def _most_data_bytes(topic: Topic) -> int:
    if topic.kind not in ("UInt8MultiArray", "ByteMultiArray"):
        return 0
    return MOST_ARRAY_COLUMNS if role_by_name(topic.name) is Role.TACTILE else MOST_BYTE_COLUMNS
