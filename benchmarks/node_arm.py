"""A generated arm that sends 2,000 messages a second and 30 pictures, and sometimes jams.

python -m benchmarks.node_arm TRANSPORT SECONDS WIDTH JAM_EVERY_S [--sim-time]
"""

import struct
import sys
import time
from collections.abc import Iterator
from threading import Semaphore
from typing import Any

import numpy as np

from benchmarks.node_player import publishing, wait_until
from benchmarks.node_rig import S, store_of, topic_for

WRENCH, JOINTS, CAMERA, CLOCK = "/wrench", "/joint_states", "/camera/image_raw", "/clock"
KINDS = {
    WRENCH: "geometry_msgs/msg/WrenchStamped",
    JOINTS: "sensor_msgs/msg/JointState",
    CAMERA: "sensor_msgs/msg/Image",
    CLOCK: "rosgraph_msgs/msg/Clock",
}
SENSOR_HZ, CAMERA_HZ, GRID_HZ = 1000, 30, 50
JOINT_NAMES = [f"joint_{number}" for number in range(1, 8)]
JAM_S, JAM_N = 3, 25
STAMP = slice(4, 12)
"""It follows CDR's header, and ROS 1's sequence number."""
STEPS_AHEAD, PATIENCE_S = 5, 1.0

Sent = tuple[int, str, bytes]


def one_second(transport: str, width: int, is_jammed: bool, seed: int) -> list[Sent]:
    """The time, topic and bytes of each message. A width of 0 leaves the camera out."""
    store, random = store_of(transport), np.random.default_rng(seed)
    types: Any = {name.rpartition("/")[2]: kind for name, kind in store.types.items()}
    stamp = store.types["builtin_interfaces/msg/Time"](0, 0)
    header = types["Header"](*[0] * (transport == "ros1"), stamp, "base")
    messages = []
    for tick in range(SENSOR_HZ):
        wave = np.sin(2 * np.pi * tick / SENSOR_HZ)
        load = random.normal(0, 0.1, 6)
        load[2] += 5 + wave + JAM_N * is_jammed
        pair = types["Wrench"](types["Vector3"](*load[:3]), types["Vector3"](*load[3:]))
        state = random.normal(wave / 2, 0.01, (3, len(JOINT_NAMES)))
        joints = types["JointState"](header, JOINT_NAMES, *state)
        messages.append((tick / SENSOR_HZ, WRENCH, types["WrenchStamped"](header, pair)))
        messages.append(((tick + 0.5) / SENSOR_HZ, JOINTS, joints))
    height = width * 3 // 4
    for frame in range(CAMERA_HZ if width else 0):
        stripes = 128 + 80 * np.sin(2 * np.pi * (np.arange(width) / width + frame / CAMERA_HZ))
        pixels = (stripes[:, None] + random.normal(0, 3, (height, width, 3))).astype(np.uint8)
        picture = types["Image"](header, height, width, "rgb8", 0, width * 3, pixels.ravel())
        messages.append((frame / CAMERA_HZ, CAMERA, picture))
    serialise = store.serialize_ros1 if transport == "ros1" else store.serialize_cdr
    return sorted(
        (round(at_s * S), name, bytes(serialise(message, KINDS[name])))
        for at_s, name, message in messages
    )


def stamped(payload: bytes, time_ns: int) -> bytes:
    return payload[: STAMP.start] + struct.pack("<II", *divmod(time_ns, S)) + payload[STAMP.stop :]


def _working(usual: list[Sent], jammed: list[Sent], seconds: int, every_s: int) -> Iterator[Sent]:
    for second in range(seconds):
        for at_ns, name, payload in jammed if second % every_s >= every_s - JAM_S else usual:
            yield second * S + at_ns, name, payload


def main(transport_name: str, seconds: int, width: int, jam_every_s: int, sim_time: bool) -> None:
    usual, jammed = (one_second(transport_name, width, jam, seed=99) for jam in (False, True))
    names = {name for _, name, _ in usual} | ({CLOCK} if sim_time else set())
    topics = {name: topic_for(transport_name, name, KINDS[name]) for name in names}
    transport = publishing(transport_name, topics.values())
    # In simulated time it goes as fast as the node's scores say that it can.
    credit, ticks = Semaphore(STEPS_AHEAD), 0
    transport.subscribe(["/regrasp/score"] * sim_time, lambda *_: credit.release())
    time.sleep(PATIENCE_S)
    print("started", flush=True)
    started_ns, date_ns = time.monotonic_ns(), time.time_ns()
    for at_ns, name, payload in _working(usual, jammed, seconds, jam_every_s):
        if not sim_time:
            wait_until(started_ns + at_ns)
        elif at_ns * GRID_HZ >= ticks * S:
            credit.acquire(timeout=PATIENCE_S)
            clock = struct.pack("<II", *divmod(date_ns + at_ns, S))
            transport.publish(topics[CLOCK], b"\0\1\0\0" * (transport_name != "ros1") + clock)
            if (ticks := ticks + 1) % (60 * GRID_HZ) == 0:
                print("a minute", flush=True)
        now_ns = date_ns + at_ns if sim_time else time.time_ns()
        transport.publish(topics[name], stamped(payload, now_ns))
    print(f"{(time.monotonic_ns() - started_ns) / S:.1f}", flush=True)
    time.sleep(PATIENCE_S)
    transport.close()


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:5]), sim_time="--sim-time" in sys.argv)
