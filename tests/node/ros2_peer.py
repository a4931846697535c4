"""A plain rclpy node that uses the relay as any node of ROS 2 would, and prints what it saw."""

import json
import sys
import time

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import WrenchStamped
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import Image
from std_msgs.msg import String
from std_srvs.srv import Trigger

expects_answer = sys.argv[1] == "rclpy"
rclpy.init()
node = rclpy.create_node("peer")


def spin_until(condition):
    deadline = time.monotonic() + 40
    while not condition():
        assert time.monotonic() < deadline, heard
        rclpy.spin_once(node, timeout_sec=0.02)


latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
node.create_publisher(String, "/robot_description", latched).publish(String(data="<robot/>"))
print("latched", flush=True)

heard = {}
node.create_subscription(String, "/said", lambda said: heard.update(said=said.data), 10)
node.create_subscription(
    DiagnosticArray, "/reported", lambda it: heard.update(reported=it.status[0].message), 10
)
wrench = WrenchStamped()
wrench.wrench.force.z = -9.5
picture = Image(height=480, width=640, encoding="rgb8", step=1920, data=bytes(range(256)) * 3600)
sent = [
    (node.create_publisher(WrenchStamped, "/wrench", qos_profile_sensor_data), wrench),
    (node.create_publisher(Image, "/camera", 10), picture),
]
repeated = [
    (node.create_publisher(String, "/say", 10), String(data="héllo")),
    (
        node.create_publisher(DiagnosticArray, "/report", 10),
        DiagnosticArray(status=[DiagnosticStatus(message="fine")]),
    ),
]
spin_until(lambda: all(publisher.get_subscription_count() for publisher, _ in sent + repeated))
timer = node.create_timer(0.2, lambda: [out.publish(message) for out, message in sent + repeated])
spin_until(lambda: len(heard) == len(repeated))

client = node.create_client(Trigger, "/ping")
spin_until(client.service_is_ready)
# A call is lost if it comes before the server has discovered the client, so it is repeated.
calls = []
node.create_timer(0.5, lambda: calls.append(client.call_async(Trigger.Request())))
if expects_answer:
    spin_until(lambda: any(call.done() for call in calls))
    answer = next(call.result() for call in calls if call.done())
    heard["answer"] = [answer.success, answer.message]

spin_until(lambda: len(node.get_node_names()) == 2)
[name] = set(node.get_node_names()) - {"peer"}
spin_until(lambda: len(node.get_subscriber_names_and_types_by_node(name, "/")) == 5)
heard |= {
    "node": name,
    "subscribes": dict(node.get_subscriber_names_and_types_by_node(name, "/")),
    "serves": dict(node.get_service_names_and_types_by_node(name, "/")),
    "hashes": [
        str(ends[0].topic_type_hash)
        for ends in (
            node.get_publishers_info_by_topic("/reported"),
            node.get_subscriptions_info_by_topic("/reported"),
        )
    ],
}
print(json.dumps(heard), flush=True)
rclpy.spin(node)
