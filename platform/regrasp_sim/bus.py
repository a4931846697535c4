"""A simulated message bus and its recorder. It adds sensor noise, bias and the time in transit."""

import io
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from heapq import heappop, heappush
from itertools import repeat
from typing import Any

import numpy as np
from mcap.writer import CompressionType, Writer
from numpy.random import Generator
from numpy.typing import NDArray

from regrasp.core.units import NS_PER_S
from regrasp.ingest.bags.messages import Topic
from regrasp_runtime.image_figures import ImageFigures
from regrasp_sim.messages import TYPESTORE, MessageLayout
from regrasp_sim.policy import Message
from regrasp_sim.seeding import Day
from regrasp_sim.sensors import SimulatedSensor

DRAWN_AT_ONCE = 128


class SensorTopic:
    """All that one sensor has sent. Its messages arrive in order."""

    def __init__(self, sensor: SimulatedSensor, day: Day, random: Generator) -> None:
        self.sensor = sensor
        self.stamps_ns: list[int] = []
        self.arrivals_ns: list[int] = []
        self._samples: list[NDArray[Any]] = []
        self._errors = self._draw_errors(day, random)
        self._figures = ImageFigures()

    def send(self, stamp_ns: int) -> int:
        """Read the sensor, and return when its message will arrive."""
        self._samples.append(np.asarray(self.sensor.read()))
        late_ns, error = next(self._errors)
        if not self.is_image:
            self._samples[-1] = self._samples[-1] + error
        self.stamps_ns.append(stamp_ns)
        self.arrivals_ns.append(max([stamp_ns + late_ns, *self.arrivals_ns[-1:]]))
        return self.arrivals_ns[-1]

    def message(self, number: int) -> Message:
        """One message, as a policy gets it. Each is asked for once, in order."""
        sample = self._samples[number]
        head = self.sensor.stream, self.arrivals_ns[number], self.stamps_ns[number]
        if not self.is_image:
            return Message(*head, self._layout.channels, self._layout.values(sample))
        figures = self._figures.measure(sample)
        return Message(*head, tuple(figures), np.array([*figures.values()], np.float32), sample)

    def serialise(self, which: slice = slice(None)) -> tuple[str, list[bytes]]:
        """The messages' type, and the bytes of each."""
        stamps_ns, samples = self.stamps_ns[which], self._samples[which]
        if not self.is_image:
            return self._layout.kind, self._layout.payloads(np.array(stamps_ns), np.array(samples))
        images = list(map(self.sensor.message, stamps_ns, samples))
        kind = images[0].__msgtype__
        return kind, [bytes(TYPESTORE.serialize_cdr(image, kind)) for image in images]

    @cached_property
    def is_image(self) -> bool:
        """Whether its samples are pixels. Known once it has sent one."""
        return self._samples[0].ndim > 1

    @cached_property
    def _layout(self) -> MessageLayout:
        return MessageLayout(self.sensor.message, len(self._samples[0]))

    def _draw_errors(self, day: Day, random: Generator) -> Iterator[tuple[int, Any]]:
        """Each message's delay, and its fresh noise on top of the day's bias."""
        size = 0 if self.is_image else len(self._samples[0])
        bias = day.bias(self.sensor.stream, size) * np.asarray(self.sensor.bias)
        noise = day.noise * np.asarray(self.sensor.noise)
        least_s = day.latency_s + self.sensor.delay_s
        if self.sensor.usual_latency_s is not None:
            least_s = day.latency_around(self.sensor.usual_latency_s)
        while True:
            late_ns = (least_s + random.exponential(self.sensor.jitter_s, DRAWN_AT_ONCE)) * NS_PER_S
            errors = bias + noise * random.standard_normal((DRAWN_AT_ONCE, size))
            yield from zip(late_ns.astype(np.int64).tolist(), errors, strict=True)


class Bus:
    """Reads each sensor at its rate, and holds the messages back until they have arrived."""

    def __init__(
        self, sensors: Sequence[SimulatedSensor], tick_s: float, day: Day, random: Generator
    ) -> None:
        self.topics = list(map(SensorTopic, sensors, repeat(day), random.spawn(len(sensors))))
        rates_hz = [sensor.rate_hz for sensor in sensors]
        self._every = [max(round(1 / rate / tick_s), 1) if rate else 0 for rate in rates_hz]
        self._in_transit: list[tuple[int, int, int]] = []

    def send(self, tick: int, stamp_ns: int) -> None:
        """Read the sensors that are due."""
        for place, every in enumerate(self._every):
            if tick == 0 or (every and tick % every == 0):
                topic = self.topics[place]
                number = len(topic.stamps_ns)
                heappush(self._in_transit, (topic.send(stamp_ns), place, number))

    def arrived(self, time_ns: int) -> Iterator[Message]:
        """The messages that have come in since the last call."""
        return (topic.message(number) for topic, number in self._due(time_ns))

    def serialised(self, time_ns: int) -> Iterator[tuple[Topic, int, bytes]]:
        """The same as a ROS 2 subscriber gets them, each with its time of arrival."""
        for topic, number in self._due(time_ns):
            kind, [payload] = topic.serialise(slice(number, number + 1))
            yield ros2_topic(topic.sensor.stream, kind), topic.arrivals_ns[number], payload

    def _due(self, time_ns: int) -> Iterator[tuple[SensorTopic, int]]:
        while self._in_transit and self._in_transit[0][0] <= time_ns:
            _, place, number = heappop(self._in_transit)
            yield self.topics[place], number


@cache
def ros2_topic(name: str, kind: str) -> Topic:
    return Topic(name, kind, "cdr", "ros2msg", _definition(kind))


def write_mcap(topics: Sequence[SensorTopic]) -> bytes:
    """The MCAP file, as a ROS 2 recorder would have received the topics."""
    file = io.BytesIO()
    writer = Writer(file, compression=CompressionType.ZSTD)
    writer.start(profile="ros2", library="regrasp")
    schemas: dict[str, int] = {}
    received: list[tuple[int, int, int, bytes]] = []
    for topic in topics:
        kind, payloads = topic.serialise()
        if kind not in schemas:
            schemas[kind] = writer.register_schema(kind, "ros2msg", _definition(kind))
        metadata = {"offered_qos_profiles": ""}
        channel = writer.register_channel(topic.sensor.stream, "cdr", schemas[kind], metadata)
        received += zip(topic.arrivals_ns, repeat(channel), topic.stamps_ns, payloads)
    for arrival_ns, channel, stamp_ns, payload in sorted(received):
        writer.add_message(channel, arrival_ns, payload, publish_time=stamp_ns)
    writer.finish()  # type: ignore[no-untyped-call]
    return file.getvalue()


@cache
def _definition(kind: str) -> bytes:
    return TYPESTORE.generate_msgdef(kind, ros_version=2)[0].encode()
