"""ROS 1 through rospy. Each publisher's connection header brings its type's definition."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Collection
from functools import partial
from http.client import HTTPException
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any
from xmlrpc.client import Error as XmlRpcError

from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from regrasp.core.errors import OutageError, UsageError
from regrasp.ingest.bags.decoding.definitions import plain
from regrasp.ingest.bags.messages import Topic
from regrasp_node.transport import Deliver, Encoding, Trigger

SYSTEM_PACKAGES = "/usr/lib/python3/dist-packages"
MASTER_PATIENCE_S = 5.0
PUBLISHED_DEPTH = 100


class RospyTransport:
    """rospy allows a process one node in its life, and so one of these."""

    encoding: Encoding = "ros1"

    def __init__(self) -> None:
        self._rospy, self._services = import_ros("rospy"), import_ros("std_srvs.srv")
        _check_master()
        self._subscribed: set[str] = set()
        self._topics: dict[tuple[str, str, str], Topic] = {}
        self._publishers: dict[str, Any] = {}
        self._is_closed = False
        # A second node of one name would end the first, and a shadow runs beside the champion.
        self._rospy.init_node(
            "regrasp", argv=[], anonymous=True, disable_signals=True, disable_rostime=True
        )
        self._rospy.on_shutdown(self._end_process)

    def subscribe(self, names: Collection[str], deliver: Deliver) -> None:
        # A stream of a table may have a name that no topic can. The node reports it as blind.
        legal = filter(import_ros("rosgraph.names").is_legal_name, set(names) - self._subscribed)
        for name in sorted(legal):
            receive = partial(self._receive, name, deliver)
            # Without a queue_size, rospy drops nothing.
            self._rospy.Subscriber(name, self._rospy.AnyMsg, receive, tcp_nodelay=True)
            self._subscribed.add(name)

    def advertise(self, topic: Topic) -> None:
        self._publishers[topic.name] = self._rospy.Publisher(
            topic.name, self._message_class(topic), tcp_nodelay=True, queue_size=PUBLISHED_DEPTH
        )

    def publish(self, topic: Topic, payload: bytes) -> None:
        publisher = self._publishers[topic.name]
        if not self._rospy.is_shutdown():
            publisher.publish(publisher.data_class().deserialize(payload))

    def serve(self, name: str, trigger: Trigger) -> None:
        self._rospy.Service(name, self._services.Trigger, lambda _request: trigger())

    def lost(self) -> int:
        """TCP loses nothing, and what a publisher's own queue drops cannot be seen from here."""
        return 0

    def close(self) -> None:
        self._is_closed = True
        self._rospy.signal_shutdown("The node was stopped.")

    def _receive(self, name: str, deliver: Deliver, message: Any) -> None:
        header = message._connection_header
        key = name, header.get("type", ""), header.get("message_definition", "")
        if not (topic := self._topics.get(key)):
            topic = self._topics[key] = Topic(name, key[1], "ros1", "ros1msg", key[2].encode())
        deliver(topic, message._buff)

    def _message_class(self, topic: Topic) -> type:
        """Serialised messages that pass for the topic's type with subscribers."""
        name, text = plain(topic.type), topic.schema.decode()
        store = get_typestore(Stores.EMPTY)
        store.register(get_types_from_msg(text, name))
        _, md5 = store.generate_msgdef(name.replace("/", "/msg/"))
        about = {"_type": name, "_md5sum": md5, "_full_text": text}
        return type(topic.kind, (self._rospy.AnyMsg,), about)

    def _end_process(self) -> None:
        """After `rosnode kill` the node could neither hear nor warn, so it stops as on Ctrl-C."""
        if not self._is_closed and threading.main_thread().is_alive():
            os.kill(os.getpid(), signal.SIGINT)


def import_ros(module: str) -> ModuleType:
    """A module of ROS 1. A virtual environment's own packages come before the system's."""
    if not all(map(find_spec, ["rospy", "rospkg"])) and SYSTEM_PACKAGES not in sys.path:
        sys.path.append(SYSTEM_PACKAGES)
    try:
        return import_module(module)
    except ImportError as error:
        raise UsageError(
            f"ROS 1 needs the module {error.name}, which is neither on PYTHONPATH nor in "
            f"{SYSTEM_PACKAGES}. Source ROS's setup.bash, or on Debian and Ubuntu run: "
            "apt install python3-rospy python3-std-srvs"
        ) from error


def _check_master() -> None:
    """rospy would wait for a master for ever."""
    rosgraph = import_ros("rosgraph")
    address, usual_timeout = rosgraph.get_master_uri(argv=[]), socket.getdefaulttimeout()
    socket.setdefaulttimeout(MASTER_PATIENCE_S)
    try:
        rosgraph.Master("/regrasp", address).getPid()
    except (OSError, ValueError, HTTPException, XmlRpcError, rosgraph.MasterException) as error:
        raise OutageError(
            f'No ROS master answers at "{address}": {error}. Start roscore, or set ROS_MASTER_URI.'
        ) from error
    finally:
        socket.setdefaulttimeout(usual_timeout)
