"""ROS 2's types as Cyclone's own IDL classes, which share no code with the transport."""

from contextlib import contextmanager
from dataclasses import dataclass

from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.idl import IdlStruct, types
from cyclonedds.pub import DataWriter
from cyclonedds.qos import Policy, Qos
from cyclonedds.topic import Topic

from regrasp_node.transports.dds_bytes import delete
from tests.node import loopback
from tests.node.loopback import until

RELIABLE = Policy.Reliability.Reliable(10**9)
KEPT = Qos(RELIABLE, Policy.History.KeepAll)


@dataclass
class String(IdlStruct, typename="std_msgs::msg::dds_::String_"):
    data: str


@dataclass
class Vector(IdlStruct, typename="geometry_msgs::msg::dds_::Vector3_"):
    x: float
    y: float
    z: float


@dataclass
class Grip(IdlStruct, typename="cell_msgs::msg::dds_::Grip_"):
    force: Vector
    pads: types.sequence[types.float32]


@dataclass
class Request(IdlStruct, typename="std_srvs::srv::dds_::Trigger_Request_"):
    client: types.uint64
    number: types.int64
    structure_needs_at_least_one_member: types.uint8


@dataclass
class Response(IdlStruct, typename="std_srvs::srv::dds_::Trigger_Response_"):
    client: types.uint64
    number: types.int64
    success: bool
    message: str


@contextmanager
def joined():
    domain = Domain(loopback.own_domain(), loopback.CYCLONE)
    try:
        yield DomainParticipant(loopback.own_domain())
    finally:
        delete(domain)


def matched(writer):
    until(writer.get_matched_subscriptions)
    return writer


def writer_of(participant, name, kind, qos=KEPT):
    return matched(DataWriter(participant, Topic(participant, name, kind), qos))
