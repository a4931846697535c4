"""The generated arm of the models' tests, as serialised ROS messages."""

import json
from dataclasses import replace

from mcap.reader import make_reader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from regrasp.core.journal import EVENT, JOURNAL, ModelLoaded
from regrasp.ingest.bags.messages import Topic
from regrasp.models.export import write_export
from tests.models.examples import IDENTITY, S, messages_of

DEFINITIONS = {
    "/wrench": ("arm_msgs/msg/Load", "geometry_msgs/Vector3 force"),
    "/tactile": ("arm_msgs/msg/Pad", "float64 left"),
    "/command": ("arm_msgs/msg/Target", "geometry_msgs/Vector3 position"),
}
STORE = get_typestore(Stores.ROS2_JAZZY)
for kind, text in DEFINITIONS.values():
    STORE.register(get_types_from_msg(text, kind))
START_NS = 1_800_000_000 * S
LOADED = ModelLoaded(
    time_ns=START_NS, **vars(IDENTITY), export_sha256="e" * 64, threshold=0.5, shadow=False
)


def export_arm(model, folder, version=1):
    write_export(model, folder, replace(IDENTITY, model=f"arm/{version}"))
    return folder


def topic_of_kind(name, kind):
    text = STORE.generate_msgdef(kind, ros_version=2)[0]
    return Topic(name, kind, "cdr", "ros2msg", text.encode())


def serialised(log, start_ns=START_NS, names=None):
    """Each message as the node takes it. `names` has the robot's own for some topics."""
    vector = STORE.types["geometry_msgs/msg/Vector3"]
    topics = {
        stream: topic_of_kind((names or {}).get(stream, stream), kind)
        for stream, (kind, _) in DEFINITIONS.items()
    }
    for stream, time_ns, values in messages_of(log):
        by_axis = {name[-1]: value for name, value in values.items()}
        field = values.get("left", vector(*(by_axis.get(axis, 0.0) for axis in "xyz")))
        kind = topics[stream].type
        payload = STORE.serialize_cdr(STORE.types[kind](field), kind)
        yield topics[stream], start_ns + time_ns, bytes(payload)


def simple(name, value):
    """The topic and the bytes of a `String` or a `Bool`."""
    kind = "std_msgs/msg/String" if isinstance(value, str) else "std_msgs/msg/Bool"
    return topic_of_kind(name, kind), bytes(STORE.serialize_cdr(STORE.types[kind](value), kind))


class Heard:
    """An observer that keeps the events and the scores."""

    def __init__(self):
        self.events, self.scores = [], {}

    def of(self, kind):
        return [event for event in self.events if event.event == kind]

    def message(self, message):
        pass

    def score(self, time_ns, score):
        self.scores[time_ns] = score

    def event(self, event):
        self.events.append(event)

    def close(self):
        pass


def read_clip(path):
    """By the MCAP library's own reader: the journal, and each other message's topic and time."""
    with path.open("rb") as file:
        rows = list(make_reader(file, validate_crcs=True).iter_messages(log_time_order=False))
    events = [
        EVENT.validate_python(json.loads(row[2].data)) for row in rows if row[1].topic == JOURNAL
    ]
    return events, [(row[1].topic, row[2].log_time) for row in rows if row[1].topic != JOURNAL]
