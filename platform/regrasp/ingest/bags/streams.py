"""One stream of a log, put together from the batches of every topic that has its name."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from regrasp.core.records import LOG_TIME, STAMP, Finding
from regrasp.core.roles import Role
from regrasp.ingest.bags.bag import Bag
from regrasp.ingest.bags.columns.merge import merge
from regrasp.ingest.bags.media.readers import MEDIA_KINDS, SoundReader
from regrasp.ingest.bags.messages import MessageBatch, Topic
from regrasp.ingest.bags.roles import role_of
from regrasp.ingest.bags.topic_reader import SERIAL, TopicReader
from regrasp.ingest.errors import UndecodableError
from regrasp.ingest.limits import MOST_ARRAY_COLUMNS, MOST_BATCH_CELLS, MOST_CELLS_PER_BYTE
from regrasp.profile.logs import not_media_advice

TIMES = [LOG_TIME, STAMP, SERIAL]
NO_ROWS = pa.schema([(name, pa.int64()) for name in TIMES])


class DecodedStream:
    def __init__(self, topic: Topic, bag: Bag) -> None:
        self.topic = topic
        self._bag = bag
        self._readers: dict[Topic, TopicReader] = {}
        self._tables: list[pa.Table] = []
        self._most_cells = MOST_BATCH_CELLS
        self._last_ns = 0
        self._in_time_order = True

    def add(self, batch: MessageBatch) -> None:
        if batch.topic not in self._readers:
            self._readers[batch.topic] = TopicReader(batch.topic, self._bag)
        self._tables += self._readers[batch.topic].tables(batch)
        self._most_cells += MOST_CELLS_PER_BYTE * batch.payloads.total_values_length
        self._in_time_order &= bool((np.diff(batch.log_time_ns, prepend=self._last_ns) >= 0).all())
        self._last_ns = batch.log_time_ns[-1]

    @property
    def is_media(self) -> bool:
        if not self._readers:
            return self.topic.kind in MEDIA_KINDS
        return self.topic in self._readers and self._readers[self.topic].media is not None

    @property
    def needs_reordering(self) -> bool:
        """Whether frames came out of order, which makes their figures of motion wrong."""
        return self.is_media and not self._in_time_order

    def finish(self) -> tuple[pa.Table, Role, list[Finding]]:
        """The stream's table, sorted by receive time, with its role and what is amiss with it."""
        readers = list(self._readers.values())
        tables = self._tables or [NO_ROWS.empty_table()]
        for reader in readers:
            tables = [reader.flattener.without_long_arrays(table) for table in tables]
        undecoded = sum(reader.undecoded for reader in readers)
        cause = next((reader.cause for reader in readers if reader.undecoded), "")
        try:
            table = merge(tables, self._most_cells)
        except UndecodableError as error:
            table = pa.concat_tables(table.select(TIMES) for table in tables)
            undecoded, cause = len(table), str(error)
        table = _sorted(table)
        findings = [finding for reader in readers for finding in _reader_findings(reader)]
        if undecoded:
            findings.append(self._undecodable(undecoded, len(table), cause))
        is_lost = 0 < undecoded == len(table)
        return (
            table,
            Role.IGNORE if is_lost else role_of(self.topic, table, self.is_media),
            findings,
        )

    def _undecodable(self, count: int, total: int, cause: str) -> Finding:
        message = (
            f"{count:,} of the {total:,} messages of {self.topic.name} cannot be decoded as "
            f"{self.topic.type or 'any type'}: {cause}. Their times are kept, and the rest of "
            "the log is used."
        )
        return Finding("undecodable", "warning", message, self.topic.name, value=count)


def _sorted(table: pa.Table) -> pa.Table:
    times, serials = table[LOG_TIME].to_numpy(), table[SERIAL].to_numpy()
    if (np.diff(times) < 0).any() or (np.diff(serials) < 0).any():
        table = table.take(np.lexsort((serials, times)))
    return table.drop_columns(SERIAL)


def _reader_findings(reader: TopicReader) -> Iterator[Finding]:
    stream = reader.topic.name
    for path in sorted(reader.flattener.too_long):
        message = (
            f'The array "{path}" of {stream} is left out: it would take more than the limit of '
            f"{MOST_ARRAY_COLUMNS:,} columns. Publish what matters of it as its own topic."
        )
        yield Finding("array_too_long", "info", message, stream)
    for path in sorted(reader.flattener.withheld):
        message = (
            f'"{path}" of {stream} could hold encoded pictures, sound or text, and is not stored. '
        )
        yield Finding(
            "withheld", "warning", message + not_media_advice(stream, f"{path}.*"), stream
        )
    if isinstance(reader.media, SoundReader) and reader.media.is_assumed:
        message = (
            f"The bag does not state the format of {stream}, so it is read as 16 kHz mono with 16 "
            "bits. If it is another, record its audio_info topic too."
        )
        yield Finding("assumed_format", "info", message, stream)
