"""A process with nothing but a transport: python -m tests.node.ros_relay TRANSPORT TOPIC...

It prints what it hears as lines of JSON, repeats each message of /say on /said, and serves /ping.
It ends with its standard input.
"""

import json
import sys
import time

from rosbags.typesys import Stores, get_typestore

from regrasp.ingest.bags.messages import Topic
from regrasp_node.transports import open_transport

STRING, DIAGNOSTICS = "std_msgs/msg/String", "diagnostic_msgs/msg/DiagnosticArray"


def show(**about):
    sys.stdout.write(json.dumps(about) + "\n")
    sys.stdout.flush()


def main(transport_name, *names):
    transport = open_transport(transport_name)
    version = 1 if transport.encoding == "ros1" else 2
    store = get_typestore(Stores.ROS1_NOETIC if version == 1 else Stores.ROS2_JAZZY)
    repeated = {}
    for heard, name, kind in [("/say", "/said", STRING), ("/report", "/reported", DIAGNOSTICS)]:
        text = store.generate_msgdef(kind, ros_version=version)[0].encode()
        repeated[heard] = Topic(name, kind, transport.encoding, f"ros{version}msg", text)
        transport.advertise(repeated[heard])

    def deliver(topic, payload):
        if topic.name in repeated:
            transport.publish(repeated[topic.name], payload)
        about = {"name": topic.name, "type": topic.type, "schema": topic.schema.decode()}
        show(at_ns=time.time_ns(), payload=payload.hex(), **about)

    def ping():
        show(called="/ping")
        time.sleep(0.1)
        return True, "pöng"

    transport.serve("/ping", ping)
    transport.subscribe([*repeated], deliver)
    transport.subscribe([*repeated, *names], deliver)
    show(ready=True)
    for _ in sys.stdin:
        show(lost=transport.lost())
    transport.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
