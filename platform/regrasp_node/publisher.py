"""The node's alarms, choices, scores and health as ROS's standard messages."""

from collections.abc import Mapping
from typing import Any

from rosbags.typesys import Stores, get_typestore

from regrasp.core.journal import NAMESPACE, SCORE, Alarmed, Event, RecoveryChosen, ZoneEntered
from regrasp.core.units import NS_PER_S
from regrasp.ingest.bags.messages import Topic
from regrasp_node.health import Health, Level
from regrasp_node.observer import Message
from regrasp_node.transport import Transport

ALARM, ALERT, RECOVERY = (f"{NAMESPACE}{name}" for name in ("alarm", "alert", "recovery"))
DIAGNOSTICS = "/diagnostics"
STATUSES = "diagnostic_msgs/msg/DiagnosticArray"
TYPES = {
    ALARM: STATUSES,
    ALERT: STATUSES,
    DIAGNOSTICS: STATUSES,
    RECOVERY: "std_msgs/msg/String",
    SCORE: "std_msgs/msg/Float32",
}


class Publisher:
    """An observer. It advises the robot, and publishes on no topic that commands it."""

    def __init__(self, transport: Transport, robot: str) -> None:
        self._transport, self._robot = transport, robot
        self._is_ros1 = is_ros1 = transport.encoding == "ros1"
        store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_JAZZY)
        self._types: Mapping[str, Any] = store.types
        self._serialise = store.serialize_ros1 if is_ros1 else store.serialize_cdr
        self._topics = {}
        for name, kind in TYPES.items():
            text = store.generate_msgdef(kind, ros_version=1 if is_ros1 else 2)[0].encode()
            own = (
                (kind.replace("/msg/", "/"), "ros1", "ros1msg")
                if is_ros1
                else (kind, "cdr", "ros2msg")
            )
            self._topics[name] = Topic(name, *own, text)
            transport.advertise(self._topics[name])
            # Its serialiser is generated now, and not at the first alarm.
            store.get_msgdef(kind)

    def message(self, message: Message) -> None:
        pass

    def score(self, time_ns: int, score: float) -> None:
        self._publish(SCORE, data=score)

    def event(self, event: Event) -> None:
        match event:
            case Alarmed():
                values = event.model_dump(exclude={"event", "time_ns"}, exclude_none=True)
                self._status(
                    ALARM, "regrasp: alarm", event.time_ns, Level.ERROR, event.cause, values
                )
            case RecoveryChosen():
                self._publish(RECOVERY, data=event.recovery)
            case ZoneEntered():
                message, values = (
                    f"{event.what} entered {event.zone}",
                    event.model_dump(include={"zone", "what"}),
                )
                self._status(ALERT, "regrasp: zone", event.time_ns, Level.WARN, message, values)

    def health(self, time_ns: int, health: Health) -> None:
        self._status(
            DIAGNOSTICS, "regrasp: model", time_ns, health.level, health.message, health.values
        )

    def close(self) -> None:
        pass

    def _status(
        self,
        topic: str,
        name: str,
        time_ns: int,
        level: Level,
        message: str,
        values: Mapping[str, object],
    ) -> None:
        types = self._types
        stamp = types["builtin_interfaces/msg/Time"](*divmod(time_ns, NS_PER_S))
        header = types["std_msgs/msg/Header"](*[0] * self._is_ros1, stamp, "")
        pairs = [types["diagnostic_msgs/msg/KeyValue"](key, str(values[key])) for key in values]
        status = types["diagnostic_msgs/msg/DiagnosticStatus"](
            int(level), name, message, self._robot, pairs
        )
        self._publish(topic, header=header, status=[status])

    def _publish(self, topic: str, **fields: object) -> None:
        payload = self._serialise(self._types[TYPES[topic]](**fields), TYPES[topic])
        self._transport.publish(self._topics[topic], bytes(payload))
