"""The node's entry in ROS 2's graph, which `ros2 node list` and `ros2 node info` show."""

import os
from typing import Any

import numpy as np
from cyclonedds.core import Entity
from cyclonedds.domain import DomainParticipant
from cyclonedds.qos import Policy, Qos
from cyclonedds.sub import DataReader
from rosbags.typesys import Stores

from regrasp_node.transports.dds_bytes import BytesTopic, BytesWriter
from regrasp_node.transports.ros2_types import dds_type, typestore

TOPIC = "ros_discovery_info"
PARTICIPANT = "rmw_dds_common/msg/ParticipantEntitiesInfo"
NODE, GID = "rmw_dds_common/msg/NodeEntitiesInfo", "rmw_dds_common/msg/Gid"


class GraphEntry:
    """It needs the release: ids shrank in Iron, and the wrong size breaks the graph for all."""

    def __init__(self, participant: DomainParticipant, release: Stores) -> None:
        self._participant = participant
        self._store: Any = typestore(release)
        self._endpoints: list[Entity] = []
        about = f"typehash={self._store.hash_rihs01(PARTICIPANT)};".encode()
        latched = Policy.Durability.TransientLocal, Policy.History.KeepLast(1)
        qos = Qos(Policy.Reliability.Reliable(0), *latched, Policy.Userdata(about))
        self._writer = BytesWriter(BytesTopic(participant, TOPIC, dds_type(PARTICIPANT)), qos)

    def add(self, *endpoints: Entity) -> None:
        self._endpoints += endpoints
        readers = [self._id(end) for end in self._endpoints if isinstance(end, DataReader)]
        writers = [self._id(end) for end in self._endpoints if not isinstance(end, DataReader)]
        node = self._store.types[NODE]("/", f"regrasp_{os.getpid()}", readers, writers)
        entry = self._store.types[PARTICIPANT](self._id(self._participant), [node])
        self._writer.write_bytes(bytes(self._store.serialize_cdr(entry, PARTICIPANT)))

    def _id(self, entity: Entity) -> object:
        _, [(_, (_, (_, size)))] = self._store.fielddefs[GID]
        padded = entity.guid.bytes.ljust(int(size), b"\0")
        return self._store.types[GID](np.frombuffer(padded, np.uint8))
