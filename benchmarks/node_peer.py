"""What a user would write without the node: python -m benchmarks.node_peer TRANSPORT EXPORTED

It deserialises with rosbags, flattens its three types by hand, and feeds the runtime. It records
and publishes nothing. For each line of its input it prints how many messages it has taken.
"""

import sys
import time
from queue import SimpleQueue
from threading import Thread
from typing import Any

from benchmarks.node_arm import CAMERA, JOINTS, KINDS, WRENCH
from benchmarks.node_rig import store_of
from regrasp_node.transports import open_transport
from regrasp_runtime import Runtime


def flattened(name: str, message: Any) -> dict[str, float]:
    if name == WRENCH:
        parts = {"force": message.wrench.force, "torque": message.wrench.torque}
        return {
            f"wrench.{part}.{axis}": getattr(parts[part], axis) for part in parts for axis in "xyz"
        }
    return {
        f"{quantity}.{joint}": value
        for quantity in ("position", "velocity", "effort")
        for joint, value in zip(message.name, getattr(message, quantity).tolist(), strict=True)
    }


def main(transport_name: str, exported: str) -> None:
    runtime, store = Runtime.load(exported), store_of(transport_name)
    read = store.deserialize_ros1 if transport_name == "ros1" else store.deserialize_cdr
    queue: SimpleQueue[tuple[str, int, bytes]] = SimpleQueue()
    taken = alarms = 0

    def work() -> None:
        nonlocal taken, alarms
        while True:
            name, time_ns, payload = queue.get()
            message: Any = read(payload, KINDS[name])
            if name == CAMERA:
                pixels = message.data.reshape(message.height, message.width, 3)
                alarms += len(runtime.see(name, time_ns, pixels))
            else:
                alarms += len(runtime.receive(name, time_ns, flattened(name, message)))
            taken += 1

    Thread(target=work, daemon=True).start()
    transport = open_transport(transport_name)
    transport.subscribe(
        [WRENCH, JOINTS, CAMERA], lambda topic, data: queue.put((topic.name, time.time_ns(), data))
    )
    for _ in sys.stdin:
        assert not {WRENCH, JOINTS} <= {*runtime.blind}, "its channels have the wrong names"
        print(taken, alarms, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
