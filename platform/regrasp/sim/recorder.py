"""What stands between the physics and a log: sensor errors, transport delay and the MCAP file."""

import io
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from mcap.writer import CompressionType, Writer
from numpy.typing import ArrayLike

from regrasp.arrays import NS_PER_S, Float64Array, Int64Array
from regrasp.sim.days import Day
from regrasp.sim.messages import TYPESTORE

JITTER_S = 0.0003


class Recorder:
    """Collects topics, and writes them as a ROS 2 recorder would have received them."""

    def __init__(self, day: Day, random: np.random.Generator) -> None:
        self._day = day
        self._random = random
        self._file = io.BytesIO()
        self._writer = Writer(self._file, compression=CompressionType.ZSTD)
        self._writer.start(profile="ros2", library="regrasp")
        self._schemas: dict[str, int] = {}
        self._received: list[tuple[int, int, int, bytes]] = []

    def measure(
        self, sensor: str, truth: Float64Array, noise: ArrayLike, bias: ArrayLike = 0.0
    ) -> Float64Array:
        """Samples with fresh noise and the day's bias, both given as standard deviations."""
        offset = self._day.bias(sensor, truth.shape[-1]) * np.asarray(bias)
        scatter = self._random.standard_normal(truth.shape) * self._day.noise * np.asarray(noise)
        measured: Float64Array = truth + offset + scatter
        return measured

    def publish(
        self,
        topic: str,
        stamps_ns: Int64Array,
        samples: Iterable[Any],
        message_of: Callable[[int, Any], Any],
        delay_s: float = 0.0,
    ) -> None:
        """Add a topic. Messages arrive in order, after the day's latency and their own delay."""
        stamps = stamps_ns.tolist()
        messages = [message_of(*each) for each in zip(stamps, samples, strict=True)]
        kind = messages[0].__msgtype__
        channel = self._writer.register_channel(
            topic, "cdr", self._schema(kind), {"offered_qos_profiles": ""}
        )
        late_s = self._day.latency_s + delay_s + self._random.exponential(JITTER_S, len(stamps))
        arrivals = np.sort(stamps_ns + (late_s * NS_PER_S).astype(np.int64)).tolist()
        for arrival_ns, stamp_ns, message in zip(arrivals, stamps, messages, strict=True):
            payload = bytes(TYPESTORE.serialize_cdr(message, kind))
            self._received.append((arrival_ns, channel, stamp_ns, payload))

    @property
    def first_arrival_ns(self) -> int:
        """When the log begins."""
        return min(self._received)[0]

    def finish(self) -> bytes:
        """The MCAP file."""
        for arrival_ns, channel, stamp_ns, payload in sorted(self._received):
            self._writer.add_message(channel, arrival_ns, payload, publish_time=stamp_ns)
        self._writer.finish()  # type: ignore[no-untyped-call]
        return self._file.getvalue()

    def _schema(self, kind: str) -> int:
        if kind not in self._schemas:
            definition, _ = TYPESTORE.generate_msgdef(kind, ros_version=2)
            self._schemas[kind] = self._writer.register_schema(kind, "ros2msg", definition.encode())
        return self._schemas[kind]
