"""`std_srvs/Trigger` services over DDS, framed as rmw_cyclonedds frames them.

A request starts with 16 bytes that name its client and its number, and the reply repeats them.
rmw_fastrtps sends those beside the sample, where Cyclone can neither read nor write them. Its
clients' calls are therefore carried out, and never answered.
"""

import logging
import re
import struct
import time
from dataclasses import dataclass

from cyclonedds.builtin import DcpsEndpoint
from cyclonedds.domain import DomainParticipant
from cyclonedds.qos import Policy, Qos

from regrasp_node.transport import Trigger
from regrasp_node.transports.dds_bytes import BytesReader, BytesTopic, BytesWriter
from regrasp_node.transports.dds_network import Watcher
from regrasp_node.transports.ros2_types import dds_type, type_hash

REQUEST, RESPONSE = "std_srvs/srv/Trigger_Request", "std_srvs/srv/Trigger_Response"
DEFINITIONS = {REQUEST: "", RESPONSE: "bool success\nstring message"}
CDR_HEADER = b"\0\1\0\0"
CALL_ID = slice(4, 20)
MATCH_PATIENCE_S, MATCH_POLL_S = 5.0, 0.01
CALLS_KEPT = 10

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Service:
    name: str
    trigger: Trigger
    requests: BytesReader
    replies: BytesWriter


class Services:
    """They answer in a thread of their own, so that a slow one delays no message."""

    def __init__(self, participant: DomainParticipant) -> None:
        self._participant = participant
        self._services: list[Service] = []
        self._watcher = Watcher(participant, self._answer_all)

    def add(self, name: str, trigger: Trigger) -> Service:
        def qos(part: str) -> Qos:
            # A client takes a service for available once both ends with one id have matched.
            identity = f"serviceid={self._participant.guid.hex}.{len(self._services)};"
            about = f"{identity}typehash={type_hash(part, DEFINITIONS[part])};"
            history = Policy.History.KeepLast(CALLS_KEPT)
            return Qos(Policy.Reliability.Reliable(0), history, Policy.Userdata(about.encode()))

        requests = BytesTopic(self._participant, f"rq{name}Request", dds_type(REQUEST))
        replies = BytesTopic(self._participant, f"rr{name}Reply", dds_type(RESPONSE))
        service = Service(
            name, trigger, BytesReader(requests, qos(REQUEST)), BytesWriter(replies, qos(RESPONSE))
        )
        self._services.append(service)
        self._watcher.watch(service.requests)
        return service

    def stop(self, patience_s: float) -> None:
        self._watcher.stop(patience_s)

    def _answer_all(self) -> None:
        for service in self._services:
            for _, caller, request in service.requests.take_bytes():
                _answer(service, caller, request)


def _answer(service: Service, caller: int, request: bytes) -> None:
    success, message = service.trigger()
    if len(request) <= CALL_ID.stop:
        _log.warning(
            "%s was called from Fast DDS, which cannot be answered without --transport rclpy. "
            "The answer is: %s",
            service.name,
            message,
        )
        return
    _await_reader(service, _client_id(service.requests.get_matched_publication_data(caller)))
    text = message.encode(errors="replace") + b"\0"
    body = struct.pack("<?3xI", success, len(text)) + text
    service.replies.write_bytes(CDR_HEADER + request[CALL_ID] + body)


def _await_reader(service: Service, client_id: bytes | None) -> None:
    """A new client's request can come before its reader is known, which would miss the reply."""
    replies, deadline = service.replies, time.monotonic() + MATCH_PATIENCE_S
    while client_id and time.monotonic() < deadline:
        readers = map(replies.get_matched_subscription_data, replies.get_matched_subscriptions())
        if client_id in map(_client_id, readers):
            return
        time.sleep(MATCH_POLL_S)


def _client_id(endpoint: DcpsEndpoint | None) -> bytes | None:
    about = endpoint.qos[Policy.Userdata] if endpoint else None
    found = re.search(rb"clientid=([^;]*)", about.data) if about else None
    return found[1] if found else None
