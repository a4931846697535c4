"""Ingestion's decoder, for one message at a time."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from regrasp.core.records import LOG_TIME, STAMP, Frame
from regrasp.core.spelling import topic_of
from regrasp.core.units import NS_PER_S
from regrasp.ingest.bags.bag import Bag
from regrasp.ingest.bags.decoding.ros import LARGEST_MESSAGE
from regrasp.ingest.bags.flatten import ITEM
from regrasp.ingest.bags.media.audio import SoundFormat
from regrasp.ingest.bags.media.readers import MEDIA_KINDS, CloudReader
from regrasp.ingest.bags.media.video_packets import DueFrame
from regrasp.ingest.bags.messages import MessageBatch, Topic
from regrasp.ingest.bags.topic_reader import SERIAL, Layout, TopicReader, info_for
from regrasp.ingest.errors import DamageError, UndecodableError
from regrasp.profile.schema import Profile

MOST_LAYOUTS = 32
MESSAGES_PER_NEW_LAYOUT = 100
"""Finding a layout costs several decodings, so a topic whose text keeps changing tries seldom."""


@dataclass(frozen=True, slots=True)
class Reading:
    """A message as the row that ingestion makes of it, or as its picture or sound."""

    numbers: Mapping[str, float] = field(default_factory=dict)
    texts: Mapping[str, str] = field(default_factory=dict)
    frames: tuple[Frame, ...] = ()
    """A packet of video may complete no picture, or several."""

    @property
    def cells(self) -> dict[str, str | float]:
        return {**self.texts, **self.numbers}


class LiveDecoder:
    def __init__(self, profile: Profile, channels: Iterable[str] = ()) -> None:
        """A model's `channels` show which arrays went by place in the logs that it learned from."""
        self._bag = Bag(lambda *_: iter(()), (), profile.logs)
        self._by_place = _arrays_by_place(channels)
        self._readers: dict[Topic, _LiveReader] = {}
        self._sound_formats: dict[Topic, SoundFormat] = {}

    def decode(self, topic: Topic, time_ns: int, payload: bytes) -> Reading:
        """Raises UndecodableError, with the cause."""
        reader = self._readers.get(topic)
        if reader and (reading := reader.by_known_layout(payload)):
            return reading
        self._bag.budget.renew(len(payload) + len(topic.schema))
        batch = _batch_of(topic, time_ns, payload)
        try:
            reader = reader or self._add_reader(topic)
            if topic.kind == "AudioInfo":
                self._take_sound_format(reader, batch)
            return reader.read(batch, payload)
        except DamageError as error:
            raise UndecodableError(str(error)) from error

    def _add_reader(self, topic: Topic) -> "_LiveReader":
        by_place = frozenset(self._by_place[topic.name])
        self._readers[topic] = _LiveReader(topic, self._bag, by_place, self._sound_formats)
        return self._readers[topic]

    def _take_sound_format(self, reader: TopicReader, batch: MessageBatch) -> None:
        """Sound that came before its format was read as the usual one, and is so no longer."""
        stated = reader.stated_sound_format(batch)
        if stated and self._sound_formats.get(batch.topic) != stated:
            self._sound_formats[batch.topic] = stated
            for topic in [known for known in self._readers if known.kind.startswith("AudioData")]:
                del self._readers[topic]


def warm_up() -> None:
    """Load what decoding loads on first use, which would hold up the robot's first messages."""
    named_items = b'{"status": [{"name": "motor", "level": 0}]}'
    LiveDecoder(Profile()).decode(Topic("", "", "json"), 0, named_items)


class _KnownLayout:
    """Reads a message's numbers from the offsets at which the decoder found those of another."""

    def __init__(self, layout: Layout, size: int) -> None:
        self._size = size
        self._mask, self._fixed = layout.cursor.fixed_bits()
        cells = {name: cell.as_py() for name, cell in layout.cells.items()}
        self._texts = {name: cell for name, cell in cells.items() if isinstance(cell, str)}
        self._bytes = {name: cells[name] for name in cells if layout.cells[name].type == pa.uint8()}
        constants = self._texts.keys() | self._bytes.keys()
        self._names = [name for name in cells if name not in constants]
        stamps = dict.fromkeys(layout.stamps) if len(set(layout.stamps)) > 1 else {}
        offsets = [int(cells[name]) for name in self._names]
        offsets += [at for stamp in stamps for at in divmod(stamp, NS_PER_S)]
        self._record = layout.cursor.record_type(offsets)

    def read(self, payload: bytes) -> Reading | None:
        if len(payload) != self._size or int.from_bytes(payload) & self._mask != self._fixed:
            return None
        values = np.frombuffer(payload, self._record).item() if self._record.names else ()
        stamps = values[len(self._names) :]
        if stamps[2:] != stamps[:-2]:
            return None
        return Reading(dict(zip(self._names, values, strict=False), **self._bytes), self._texts)


class _LiveReader(TopicReader):
    def __init__(
        self,
        topic: Topic,
        bag: Bag,
        by_place: frozenset[str],
        sound_formats: Mapping[Topic, SoundFormat],
    ) -> None:
        super().__init__(topic, bag, by_place)
        self._sound_formats = sound_formats
        self._known: list[_KnownLayout] = []
        self._layouts_affordable = float(MOST_LAYOUTS)

    def by_known_layout(self, payload: bytes) -> Reading | None:
        for layout in self._known:
            if reading := layout.read(payload):
                return reading
        return None

    def read(self, batch: MessageBatch, payload: bytes) -> Reading:
        if self.topic.kind in MEDIA_KINDS and not isinstance(self.media, CloudReader):
            (frame,) = self.frames(batch)
            if self.media and not isinstance(self.media, CloudReader):
                return self._as_media(frame)
        undecoded = self.undecoded
        (table,) = self.tables(batch)
        if self.undecoded > undecoded:
            raise UndecodableError(self.cause)
        self._learn_layout(payload)
        (row,) = table.drop_columns([LOG_TIME, STAMP, SERIAL]).to_pylist() or [{}]
        texts = {name: cell for name, cell in row.items() if isinstance(cell, str)}
        numbers = {name: cell for name, cell in row.items() if isinstance(cell, int | float)}
        return Reading(numbers, texts)

    def _as_media(self, frame: Frame | int) -> Reading:
        if isinstance(frame, int):
            raise UndecodableError("their picture or sound is damaged, or in an unknown encoding")
        if not isinstance(frame, DueFrame):
            return Reading(frames=(frame,))
        pictures = filter(None, frame.decoder.settled)
        frames = tuple(Frame(frame.log_time_ns, picture.pixels) for picture in pictures)
        frame.decoder.settled.clear()
        return Reading(frames=frames)

    def _learn_layout(self, payload: bytes) -> None:
        self._layouts_affordable += 1 / MESSAGES_PER_NEW_LAYOUT
        if self._layouts_affordable < 1 or not self.has_layouts or len(payload) > LARGEST_MESSAGE:
            return
        self._layouts_affordable -= 1
        if layout := self.layout_of(payload):
            known = _KnownLayout(layout, len(payload))
            if known.read(payload):
                self._known = [known, *self._known[: MOST_LAYOUTS - 1]]

    def _sound_format(self) -> SoundFormat | None:
        info = info_for(self.topic, self._sound_formats)
        return self._sound_formats[info] if info else None


def _batch_of(topic: Topic, time_ns: int, payload: bytes) -> MessageBatch:
    times_ns = np.array([time_ns])
    payloads = pa.array([payload], pa.large_binary())
    return MessageBatch(topic, np.zeros(1, np.int64), times_ns, times_ns, payloads)


def _arrays_by_place(channels: Iterable[str]) -> defaultdict[str, set[str]]:
    """By topic, the paths of the arrays whose items have only numbers for names."""
    is_by_place: dict[tuple[str, str], bool] = {}
    for stream, _, channel in (name.rpartition(":") for name in channels):
        path: list[str] = []
        for part in channel.split("."):
            key = topic_of(stream), ".".join(path)
            is_by_place[key] = is_by_place.get(key, True) and part.isdecimal()
            path.append(ITEM if part.isdecimal() else part)
    by_topic = defaultdict(set)
    for topic, array in filter(is_by_place.__getitem__, is_by_place):
        by_topic[topic].add(array)
    return by_topic
