"""Readers and writers of serialised DDS samples, of any type, through Cyclone's C interface.

The Python binding parses each sample, and announces its type in XTypes' terms, on which vendors
and releases of ROS disagree. A topic here announces only its type's name, as ROS 2 Humble does, so
it matches every endpoint of that name. Cyclone takes a sample for one byte and keeps the rest.
"""

import ctypes
from collections.abc import Iterator
from ctypes import POINTER, byref, c_char_p, c_int32, c_size_t, c_uint32, c_uint64, c_void_p

from cyclonedds.core import DDSException, Entity
from cyclonedds.domain import DomainParticipant
from cyclonedds.internal import dds_c_t, load_cyclonedds
from cyclonedds.pub import DataWriter
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

SAMPLES_AT_ONCE = 64
ANY_STATE = 0
SAMPLE_WITH_DATA = 2
ONE_BYTE = (c_uint32 * 3)(0x01010000, 0, 0)
"""A type in Cyclone's instructions: a field of one byte, its offset, and the end."""
Sample = tuple[int, int, bytes]
"""When it was sent, its writer's handle, and its bytes."""


class _TopicDescriptor(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("alignment", c_uint32),
        ("flags", c_uint32),
        ("key_count", c_uint32),
        ("type_name", c_char_p),
        ("keys", c_void_p),
        ("instruction_count", c_uint32),
        ("instructions", POINTER(c_uint32)),
        ("xml", c_char_p),
        ("xtypes", c_uint64 * 5),
    )


class _Span(ctypes.Structure):
    _fields_ = (("start", c_void_p), ("size", c_size_t))


# These calls never wait. They keep the interpreter's lock, which takes milliseconds to get back.
_dds = ctypes.PyDLL(load_cyclonedds()._name)
_dds.dds_takecdr.argtypes = (c_int32, c_void_p, c_uint32, c_void_p, c_uint32)
_dds.ddsi_serdata_size.argtypes = (c_void_p,)
_dds.ddsi_serdata_size.restype = c_uint32
_dds.ddsi_serdata_to_ser_ref.argtypes = (c_void_p, c_size_t, c_size_t, c_void_p)
_dds.ddsi_serdata_to_ser_unref.argtypes = (c_void_p, c_void_p)
_dds.ddsi_serdata_unref.argtypes = (c_void_p,)
_dds.ddsi_serdata_from_ser_iov.argtypes = (c_void_p, c_int32, c_size_t, c_void_p, c_size_t)
_dds.ddsi_serdata_from_ser_iov.restype = c_void_p
_waiting_dds = ctypes.CDLL(_dds._name)
_waiting_dds.dds_writecdr.argtypes = (c_int32, c_void_p)


class BytesTopic(Topic):  # type: ignore[misc]
    data_type = bytes

    def __init__(self, participant: DomainParticipant, name: str, type_name: str) -> None:
        descriptor = _TopicDescriptor(1, 1, 0, 0, type_name.encode(), None, 2, ONE_BYTE, b"")
        created = _waiting_dds.dds_create_topic(
            participant._ref, byref(descriptor), name.encode(), None, None
        )
        Entity.__init__(self, created)


class BytesReader(DataReader):  # type: ignore[misc]
    def __init__(self, topic: BytesTopic, qos: object) -> None:
        super().__init__(topic.participant, topic, qos)
        self._samples = (c_void_p * SAMPLES_AT_ONCE)()
        self._infos = (dds_c_t.sample_info * SAMPLES_AT_ONCE)()
        self._span = _Span()

    def take_bytes(self) -> list[Sample]:
        """The oldest few samples. Only one thread may call this."""
        count = _dds.dds_takecdr(self._ref, self._samples, SAMPLES_AT_ONCE, self._infos, ANY_STATE)
        if count < 0:
            raise DDSException(count, f"Occurred while taking from {self.topic.name}")
        return list(self._copies(count)) if count else []

    def _copies(self, count: int) -> Iterator[Sample]:
        span = self._span
        for sample, info in zip(self._samples[:count], self._infos, strict=False):
            if info.valid_data:
                size = _dds.ddsi_serdata_size(sample)
                _dds.ddsi_serdata_to_ser_ref(sample, 0, size, byref(span))
                payload = ctypes.string_at(span.start, size)
                yield info.source_timestamp, info.publication_handle, payload
                _dds.ddsi_serdata_to_ser_unref(sample, byref(span))
            _dds.ddsi_serdata_unref(sample)


class BytesWriter(DataWriter):  # type: ignore[misc]
    def __init__(self, topic: BytesTopic, qos: object) -> None:
        super().__init__(topic.participant, topic, qos)
        self._type = c_void_p()
        _dds.dds_get_entity_sertype(self._ref, byref(self._type))

    def write_bytes(self, payload: bytes) -> None:
        """Send a message in CDR, with its header. DDS wants whole words, so it is padded."""
        padded = bytes(payload) + bytes(-len(payload) % 4)
        span = _Span(ctypes.cast(c_char_p(padded), c_void_p), len(padded))
        sample = _dds.ddsi_serdata_from_ser_iov(
            self._type, SAMPLE_WITH_DATA, 1, byref(span), len(padded)
        )
        if not sample:
            raise ValueError(f"A message for {self.topic.name} is not in CDR.")
        if (code := _waiting_dds.dds_writecdr(self._ref, sample)) < 0:
            raise DDSException(code, f"Occurred while writing to {self.topic.name}")


def delete(entity: Entity) -> None:
    """Delete it and all that it holds now. The binding would wait for the garbage collector."""
    _waiting_dds.dds_delete(entity._ref)
