"""ROS 2 through rclpy: within a node of your own, or over any RMW that ROS 2 itself can use."""

import os
import re
from collections.abc import Collection
from functools import partial
from importlib import import_module
from threading import Thread
from typing import Any

import rclpy
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.clock import Clock
from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.task import Future
from std_srvs.srv import Trigger as TriggerService

from regrasp.ingest.bags.messages import Topic
from regrasp_node.transport import Deliver, Encoding, Trigger
from regrasp_node.transports.ros2_delivery import DEPTH, PUBLISHED_DEPTH, Delivery, delivery_for
from regrasp_node.transports.ros2_types import topic_of

DISCOVERY_PERIOD_S = 0.1
LEGAL_NAME = re.compile(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)
PROFILES = {
    Delivery.SENSOR: QoSProfile(depth=DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT),
    Delivery.RELIABLE: QoSProfile(depth=DEPTH),
    Delivery.LATCHED: QoSProfile(depth=DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL),
}


class RclpyTransport:
    """It uses a given node, which its owner spins. Otherwise it makes and spins one."""

    encoding: Encoding = "cdr"

    def __init__(self, node: Node | None = None) -> None:
        self._wanted: dict[str, Deliver] = {}
        self._subscriptions: dict[tuple[str, str], tuple[Delivery, Any]] = {}
        self._publishers: dict[str, Any] = {}
        self._lost = 0
        self._is_closed = False
        self._spinner = None if node else Thread(target=self._spin, name="rclpy", daemon=True)
        if not node:
            context = rclpy.Context()
            context.init(args=[])
            node = Node(f"regrasp_{os.getpid()}", context=context, start_parameter_services=False)
        self._node = node
        # The node's own clock may be simulated, and stand still.
        node.create_timer(DISCOVERY_PERIOD_S, self._discover, clock=Clock())
        if self._spinner:
            self._spinner.start()

    def subscribe(self, names: Collection[str], deliver: Deliver) -> None:
        self._wanted = dict.fromkeys(names, deliver) | self._wanted

    def advertise(self, topic: Topic) -> None:
        kind = _message_class(topic.type)
        self._publishers[topic.name] = self._node.create_publisher(
            kind, topic.name, PUBLISHED_DEPTH
        )

    def publish(self, topic: Topic, payload: bytes) -> None:
        self._publishers[topic.name].publish(bytes(payload))

    def serve(self, name: str, trigger: Trigger) -> None:
        async def answer(_request: Any, response: Any) -> Any:
            # The trigger runs in a thread, so that a slow one delays no message.
            answered = Future(executor=self._node.executor)
            Thread(target=lambda: answered.set_result(trigger()), daemon=True).start()
            response.success, response.message = await answered
            return response

        # In the node's default group, a call that is awaited would hold up every other callback.
        group = ReentrantCallbackGroup()
        self._node.create_service(TriggerService, name, answer, callback_group=group)

    def lost(self) -> int:
        return self._lost

    def close(self) -> None:
        was_closed, self._is_closed = self._is_closed, True
        if self._spinner and not was_closed:
            self._spinner.join()
            self._node.destroy_node()
            self._node.context.shutdown()

    def _spin(self) -> None:
        executor = SingleThreadedExecutor(context=self._node.context)
        executor.add_node(self._node)
        while not self._is_closed:
            executor.spin_once()
        executor.shutdown()

    def _discover(self) -> None:
        """Subscribe to each wanted topic, asking for what all its publishers can deliver."""
        for name, deliver in self._wanted.items():
            offers: dict[str, list[Delivery]] = {}
            for publisher in self._publishers_of(name):
                offers.setdefault(publisher.topic_type, []).append(_offer(publisher))
            for type_name, deliveries in offers.items():
                self._follow(name, type_name, min(deliveries), deliver)

    def _publishers_of(self, name: str) -> Any:
        # A stream of a table may have a name that no topic can. The node reports it as blind.
        is_legal = LEGAL_NAME.fullmatch(name)
        return self._node.get_publishers_info_by_topic(_absolute(name)) if is_legal else []

    def _follow(self, name: str, type_name: str, delivery: Delivery, deliver: Deliver) -> None:
        asked, subscription = self._subscriptions.get((name, type_name), (None, None))
        if asked and asked <= delivery:
            return
        if subscription:
            self._node.destroy_subscription(subscription)
        self._subscriptions[name, type_name] = delivery, None
        try:
            kind = _message_class(type_name)
        except (ImportError, AttributeError):
            problem = (
                f"{name} has the type {type_name}, which is not installed. Source its package."
            )
            self._node.get_logger().error(problem)
            return
        self._subscriptions[name, type_name] = (
            delivery,
            self._node.create_subscription(
                kind,
                _absolute(name),
                partial(deliver, topic_of(name, type_name)),
                PROFILES[delivery],
                event_callbacks=SubscriptionEventCallbacks(message_lost=self._count_lost),
                raw=True,
            ),
        )

    def _count_lost(self, status: Any) -> None:
        self._lost += status.total_count_change


def _offer(publisher: Any) -> Delivery:
    is_reliable = publisher.qos_profile.reliability == ReliabilityPolicy.RELIABLE
    is_latched = publisher.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL
    return delivery_for(publisher.topic_type, is_reliable, is_latched)


def _absolute(name: str) -> str:
    return "/" + name.removeprefix("/")


def _message_class(type_name: str) -> Any:
    if not (parts := re.fullmatch(r"(\w+)/msg/([A-Z]\w*)", type_name)):
        raise ImportError(f"{type_name} is no message")
    return getattr(import_module(f"{parts[1]}.msg"), parts[2])
