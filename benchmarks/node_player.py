"""Plays a ROS 2 bag at its recorded pace: python -m benchmarks.node_player TRANSPORT BAG"""

import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mcap.reader import make_reader

from regrasp.ingest.bags.messages import Topic
from regrasp_node.transports import open_transport

MATCH_PATIENCE_S, SETTLING_S = 60, 0.3


def publishing(transport_name: str, topics: Iterable[Topic]) -> Any:
    """A transport, once each of these topics has a subscriber."""
    transport: Any = open_transport(transport_name)
    for topic in topics:
        transport.advertise(topic)
    match transport_name:
        case "ros2":
            counts = [one.get_matched_subscriptions for one in transport._writers.values()]
        case "ros1":
            counts = [one.get_num_connections for one in transport._publishers.values()]
        case _:
            counts = [one.get_subscription_count for one in transport._publishers.values()]
    deadline = time.monotonic() + MATCH_PATIENCE_S
    while not all(count() for count in counts):
        if time.monotonic() > deadline:
            raise TimeoutError("A topic found no subscriber.")
        time.sleep(0.01)
    time.sleep(SETTLING_S)
    return transport


def wait_until(due_ns: int) -> None:
    if (early_ns := due_ns - time.monotonic_ns()) > 0:
        time.sleep(early_ns / 1e9)


def main(transport_name: str, bag: str) -> None:
    with Path(bag).open("rb") as file:
        messages = [
            (Topic(channel.topic, kind.name, "cdr", kind.encoding, kind.data), message)
            for kind, channel, message in make_reader(file).iter_messages()
            if kind
        ]
    transport = publishing(transport_name, {topic for topic, _ in messages})
    shift_ns = time.monotonic_ns() - messages[0][1].log_time
    for topic, message in messages:
        wait_until(message.log_time + shift_ns)
        transport.publish(topic, message.data)
    time.sleep(SETTLING_S)
    transport.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
