"""A model within an rclpy node of your own: python examples/rclpy_node.py EXPORTED"""

import sys
from contextlib import suppress
from pathlib import Path
from threading import Thread

import rclpy
from rclpy.signals import SignalHandlerOptions

from regrasp_node.loop import Loop
from regrasp_node.node import Node
from regrasp_node.recorder import Recorder, RecorderSettings
from regrasp_node.transports.ros2_rclpy import RclpyTransport

# Ctrl-C must leave ROS running until the model has published and recorded its last step.
rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
ros_node = rclpy.create_node("supervisor")
model = Node(sys.argv[1], [Recorder(Path("clips"), RecorderSettings())])
loop = Loop(model, RclpyTransport(ros_node))
scoring = Thread(target=loop.run)
scoring.start()
try:
    with suppress(KeyboardInterrupt):
        rclpy.spin(ros_node)
finally:
    loop.stop()
    scoring.join()
    rclpy.shutdown()
