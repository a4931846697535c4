"""Bags of an arm with eleven joints, whose names are in no order that sorting would give."""

import numpy as np

from tests.ingest.bags.writing import START_NS, Sent, header, mcap_bytes, saved
from tests.ingest.filming import numbered

JOINTS = ["wrist", *(f"joint{number}" for number in range(1, 11))]
ROWS, STEP_NS, DAY_NS = 30, 100_000_000, 86_400 * 10**9
RUNS = {"run2": "train", "run9": "test", "run10": "train"}


def angle_of(joint):
    return JOINTS.index(joint) / 4


def write_arm(folder):
    """Only `run10` has no task. The commands list the joints backwards."""
    random = np.random.default_rng(0)
    for day, run in enumerate(RUNS):
        sent = [message for row in range(ROWS) for message in _messages(day, row, random)]
        saved(folder / f"{run}.mcap", mcap_bytes(sent))
    labels = [f"{run},,,split,{split}\n{run},,,outcome,success" for run, split in RUNS.items()]
    labels += [f"{run},,,task,Stack the cubes" for run in ("run2", "run9")]
    (folder / "labels.csv").write_text("\n".join(["log,start,end,kind,value", *labels, ""]))
    profile = '[align]\nrate_hz = 10\n[privacy]\nno_people = ["/eye"]\n'
    (folder / "regrasp.toml").write_text(profile)
    return folder


def _messages(day, row, random):
    at_ns = START_NS - day * DAY_NS + row * STEP_NS
    stamped = {"header": header(at_ns)}
    for topic, names in {"/joint_states": JOINTS, "/joint_command": JOINTS[::-1]}.items():
        angles = [angle_of(name) + random.normal(0, 0.01) for name in names]
        state = stamped | {"name": names, "position": angles}
        yield Sent(topic, "sensor_msgs/msg/JointState", state, at_ns)
    wrench = stamped | {"wrench": {"force": {"x": random.normal()}}}
    yield Sent("/ft", "geometry_msgs/msg/WrenchStamped", wrench, at_ns)
    picture = numbered(row)
    height, width, _ = picture.shape
    image = {"height": height, "width": width, "step": 3 * width, "encoding": "rgb8"}
    yield Sent(
        "/eye", "sensor_msgs/msg/Image", stamped | image | {"data": picture.tobytes()}, at_ns
    )
