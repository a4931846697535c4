"""ROS 2 without ROS: the node joins the graph as a participant of Eclipse Cyclone DDS."""

import heapq
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import repeat
from threading import Lock

from cyclonedds.builtin import BuiltinDataReader, BuiltinTopicDcpsPublication, DcpsEndpoint
from cyclonedds.core import Entity, InstanceState
from cyclonedds.qos import Policy, Qos

from regrasp.ingest.bags.messages import Topic
from regrasp_node.transport import Deliver, Encoding, Trigger
from regrasp_node.transports.dds_bytes import BytesReader, BytesTopic, BytesWriter, delete
from regrasp_node.transports.dds_network import Watcher, dropped_datagrams, join_domain
from regrasp_node.transports.ros2_delivery import DEPTH, PUBLISHED_DEPTH, Delivery, delivery_for
from regrasp_node.transports.ros2_graph import GraphEntry
from regrasp_node.transports.ros2_services import Services
from regrasp_node.transports.ros2_types import dds_type, release, ros_type, topic_of, type_hash

RELIABLE = Policy.Reliability.Reliable(max_blocking_time=0)
# Cyclone counts the samples that a full history refuses, and not those that it overwrites.
COUNTED_HISTORY = Policy.History.KeepAll, Policy.ResourceLimits(max_samples=DEPTH)
READER_POLICIES = {
    Delivery.SENSOR: (Policy.Reliability.BestEffort, *COUNTED_HISTORY),
    Delivery.RELIABLE: (RELIABLE, Policy.History.KeepAll),
    Delivery.LATCHED: (RELIABLE, Policy.History.KeepAll, Policy.Durability.TransientLocal),
}
PUBLICATIONS_AT_ONCE = 64
CLOSING_PATIENCE_S = 2.0


@dataclass(frozen=True)
class _Subscription:
    topic: Topic
    deliver: Deliver
    reader: BytesReader
    writers: set[int] = field(default_factory=set)
    """Those that it was made for. A reader also matches any that offers more than it asks."""


class DdsTransport:
    """A process has at most one in each domain."""

    encoding: Encoding = "cdr"

    def __init__(self) -> None:
        self._domain, self._participant = join_domain()
        self._lock = Lock()
        self._wanted: dict[str, Deliver] = {}
        self._publications: dict[int, DcpsEndpoint] = {}
        self._subscriptions: dict[tuple[str, str, Delivery], _Subscription] = {}
        self._writers: dict[str, BytesWriter] = {}
        self._graph = GraphEntry(self._participant, named) if (named := release()) else None
        self._services = Services(self._participant)
        self._discovery = BuiltinDataReader(self._participant, BuiltinTopicDcpsPublication)
        self._watcher = Watcher(self._participant, self._receive)
        self._watcher.watch(self._discovery)
        self._is_closed = False

    def subscribe(self, names: Collection[str], deliver: Deliver) -> None:
        with self._lock:
            self._wanted = dict.fromkeys(names, deliver) | self._wanted
            for writer in self._publications:
                self._follow(writer)

    def advertise(self, topic: Topic) -> None:
        about = f"typehash={type_hash(topic.type, topic.schema.decode())};".encode()
        qos = Qos(RELIABLE, Policy.History.KeepLast(PUBLISHED_DEPTH), Policy.Userdata(about))
        dds_topic = BytesTopic(self._participant, _dds_name(topic.name), dds_type(topic.type))
        with self._lock:
            self._writers[topic.name] = BytesWriter(dds_topic, qos)
            self._announce(self._writers[topic.name])

    def publish(self, topic: Topic, payload: bytes) -> None:
        self._writers[topic.name].write_bytes(payload)

    def serve(self, name: str, trigger: Trigger) -> None:
        with self._lock:
            service = self._services.add(name, trigger)
            self._announce(service.requests, service.replies)

    def lost(self) -> int:
        readers = [subscription.reader for subscription in list(self._subscriptions.values())]
        refused = sum(reader.get_sample_rejected_status().total_count for reader in readers)
        return int(refused) + dropped_datagrams()

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._watcher.stop(CLOSING_PATIENCE_S)
            self._services.stop(CLOSING_PATIENCE_S)
            delete(self._domain)

    def _receive(self) -> None:
        with self._lock:
            taken = [
                zip(samples, repeat(subscription))
                for subscription in self._subscriptions.values()
                if (samples := subscription.reader.take_bytes())
            ]
            # A writer is discovered before its first sample arrives, so this comes second.
            self._discover()
        # What has piled up goes in the order of sending, since /clock gives the others their time.
        in_order = taken[0] if len(taken) == 1 else heapq.merge(*taken, key=lambda one: one[0][0])
        for (_, writer, payload), subscription in in_order:
            if writer in subscription.writers:
                subscription.deliver(subscription.topic, payload)

    def _discover(self) -> None:
        while publications := self._discovery.take(PUBLICATIONS_AT_ONCE):
            for publication in publications:
                info = publication.sample_info
                if info.valid_data and publication.topic_name.startswith("rt/"):
                    self._publications[info.instance_handle] = publication
                    self._follow(info.instance_handle)
                if info.instance_state != InstanceState.Alive:
                    self._publications.pop(info.instance_handle, None)

    def _follow(self, writer: int) -> None:
        """Read a publisher's topic if it is wanted, with its type and as it can deliver."""
        publication = self._publications[writer]
        for name, deliver in self._wanted.items():
            if _dds_name(name) != publication.topic_name:
                continue
            type_name, offered = ros_type(publication.type_name), publication.qos
            is_reliable = offered[Policy.Reliability] != Policy.Reliability.BestEffort
            is_latched = offered[Policy.Durability] != Policy.Durability.Volatile
            delivery = delivery_for(type_name, is_reliable, is_latched)
            if (key := (name, type_name, delivery)) not in self._subscriptions:
                reader = self._reader(publication, delivery)
                self._subscriptions[key] = _Subscription(topic_of(name, type_name), deliver, reader)
            self._subscriptions[key].writers.add(writer)

    def _reader(self, publication: DcpsEndpoint, delivery: Delivery) -> BytesReader:
        topic = BytesTopic(self._participant, publication.topic_name, publication.type_name)
        its_type_hash = filter(None, [publication.qos[Policy.Userdata]])
        reader = BytesReader(topic, Qos(*READER_POLICIES[delivery], *its_type_hash))
        self._watcher.watch(reader)
        self._announce(reader)
        return reader

    def _announce(self, *endpoints: Entity) -> None:
        if self._graph:
            self._graph.add(*endpoints)


def _dds_name(topic_name: str) -> str:
    return "rt/" + topic_name.removeprefix("/")
