"""A bag as a log, and a media stream of it as frames."""

from collections.abc import Iterator
from contextlib import contextmanager

from regrasp.core.errors import UnreadableLogError, UsageError, list_choices
from regrasp.core.records import Finding, Frame, Log
from regrasp.ingest.bags.bag import Bag, Truncation
from regrasp.ingest.bags.messages import Topic
from regrasp.ingest.bags.ordering import in_time_order
from regrasp.ingest.bags.parts import missing_parts
from regrasp.ingest.bags.storage.storages import Storage
from regrasp.ingest.bags.streams import DecodedStream
from regrasp.ingest.bags.topic_reader import TopicReader
from regrasp.ingest.errors import COPY_AGAIN, DamageError
from regrasp.ingest.pictures import fill_lost
from regrasp.ingest.source import LogSource
from regrasp.profile.logs import LogSettings


def read_bag(storage: Storage, source: LogSource, settings: LogSettings) -> Log:
    """Every stream of a bag, in one pass that holds only a few megabytes of it at a time."""
    bag = _open(storage, source, settings)
    with _refusing(source):
        streams = _streams(bag)
        if not streams:
            raise DamageError(_why_empty(bag))
        for topic in bag.topics:
            if topic.name not in streams:
                streams[topic.name] = DecodedStream(topic, bag)
    types, tables, roles = {}, {}, {}
    warnings = [*map(_truncated, bag.cuts), *map(_missing, missing_parts(source.files[0]))]
    for name in sorted(streams):
        stream = streams.pop(name)
        types[name] = stream.topic.type
        tables[name], roles[name], findings = stream.finish()
        warnings += findings
    return Log(source.name, source.format, tables, types, roles, tuple(warnings))


def bag_frames(
    storage: Storage, source: LogSource, stream: str, settings: LogSettings
) -> Iterator[Frame]:
    """One frame for each row of a stream. One that cannot be decoded is all zeros."""
    bag = _open(storage, source, settings)
    with _refusing(source):
        yield from fill_lost(stream, _frames(bag, stream))
    if stream not in (names := [topic.name for topic in bag.topics]):
        raise UsageError(
            f'{source.name}: no stream "{stream}". It has: {list_choices(stream, names)}.'
        )


def _frames(bag: Bag, stream: str) -> Iterator[Frame | int]:
    readers: dict[Topic, TopicReader] = {}
    for batch in in_time_order(bag, stream):
        if batch.topic not in readers:
            readers[batch.topic] = TopicReader(batch.topic, bag)
        yield from readers[batch.topic].frames(batch)


def _open(storage: Storage, source: LogSource, settings: LogSettings) -> Bag:
    files = [file for file in source.files if not file.name.endswith("-wal")]
    return Bag(storage.scan, files, settings)


@contextmanager
def _refusing(source: LogSource) -> Iterator[None]:
    try:
        yield
    except DamageError as damage:
        raise UnreadableLogError(f"{source.files[0]}: {damage}") from damage


def _streams(bag: Bag) -> dict[str, DecodedStream]:
    streams: dict[str, DecodedStream] = {}
    for batch in bag.batches():
        if batch.topic.name not in streams:
            streams[batch.topic.name] = DecodedStream(batch.topic, bag)
        streams[batch.topic.name].add(batch)
    for name, stream in streams.items():
        if stream.needs_reordering:
            streams[name] = DecodedStream(stream.topic, bag)
            for single in in_time_order(bag.again(), name):
                streams[name].add(single)
    return streams


def _why_empty(bag: Bag) -> str:
    if bag.cuts:
        return f"{bag.cuts[0].cause}, and holds no whole message. {COPY_AGAIN}"
    return "holds no messages. Check which topics the recorder was given."


def _truncated(cut: Truncation) -> Finding:
    message = (
        f"{cut.file.name} {cut.cause}, as after a power loss or an unfinished copy. Every whole "
        "message is kept. If the robot has a longer file, copy it again."
    )
    return Finding("truncated", "warning", message, start_ns=cut.time_ns, end_ns=cut.time_ns)


def _missing(name: str) -> Finding:
    message = f"metadata.yaml lists {name}, which is not there. Copy it beside the other parts."
    return Finding("truncated", "warning", message)
