"""From a topic's definition to its shape: `.msg` text, IDL, or the types that ROS itself ships."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from importlib import import_module
from typing import Any

from regrasp.ingest.bags.decoding.shapes import PRIMITIVES, Field, Struct, build
from regrasp.ingest.bags.messages import Topic
from regrasp.ingest.errors import UndecodableError
from regrasp.ingest.limits import MIB

LARGEST_IDL = MIB // 4
ROS2_RELEASES = ("lyrical", "kilted", "jazzy", "iron", "humble", "galactic", "foxy", "dashing")

SECTION = re.compile(r"^={3,}[ \t\r]*\n(?:MSG|IDL):[ \t]*(\S+)", re.MULTILINE)
CONSTANT = re.compile(r"\S+\s+\w+\s*=")
FIELD = re.compile(
    r"(?P<type>[\w/]+)(?:<=\d+)?(?P<array>\[(?:<=\d+|(?P<length>\d{1,12}))?\])?\s+(?P<name>\w+)"
)

Definitions = Mapping[str, Sequence[Field]]


def shapes_of(topic: Topic, supplied: Mapping[str, str]) -> Iterator[Struct]:
    """The shapes that a topic's messages may have, the likeliest first.

    A bag that embeds the definition leaves one, and so does a profile that supplies it. Otherwise
    each release of ROS has its say, since standard types such as `BatteryState` and `Range` have
    gained fields.
    """
    root, is_ros1 = _plain(topic.type), topic.encoding == "ros1"
    embedded = _embedded(topic)
    texts = {_plain(name): text for name, text in supplied.items()}
    seen = []
    for store in ["ros1_noetic"] if is_ros1 else [f"ros2_{name}" for name in ROS2_RELEASES]:
        borrowed: list[str] = []

        def fields_of(
            name: str, store: str = store, borrowed: list[str] = borrowed
        ) -> Sequence[Field]:
            if name in embedded:
                return embedded[name]
            if name in texts:
                return list(_parse_msg(name, texts[name], (), is_ros1))
            borrowed.append(name)
            return _standard(store)[name]

        try:
            shape = build(root, fields_of)
        except KeyError:
            continue
        if shape not in seen:
            seen.append(shape)
            yield shape
        if not borrowed:
            return
    if not seen:
        raise UndecodableError(
            f"neither the bag nor [logs.definitions] in the profile defines "
            f"{borrowed[-1] or 'their type'}"
        )


def _embedded(topic: Topic) -> Definitions:
    text = topic.schema.decode(errors="replace")
    if topic.schema_encoding == "ros2idl":
        return _parse_idl(text)
    if not text.strip():
        return {"std_msgs/Empty": []}
    first, *rest = SECTION.split(text)
    names = [_plain(name) for name in (topic.type, *rest[::2])]
    return {
        name: list(_parse_msg(name, body, names, topic.encoding == "ros1"))
        for name, body in zip(names, (first, *rest[1::2]), strict=True)
    }


def _parse_msg(owner: str, text: str, known: Sequence[str], is_ros1: bool) -> Iterator[Field]:
    for commented in text.splitlines():
        line = commented.partition("#")[0].strip(" \t\0")
        if not line or CONSTANT.match(line):
            continue
        if not (field := FIELD.match(line)):
            raise UndecodableError(
                f"the definition of {owner} has the malformed line {line[:60]!r}"
            )
        type_name = _qualify(field["type"], owner, known)
        if is_ros1 and type_name == "byte" and not field["array"]:
            type_name = "int8"
        length = int(field["length"]) if field["length"] else None
        yield Field(field["name"], type_name, bool(field["array"]), length)


def _qualify(name: str, owner: str, known: Sequence[str]) -> str:
    if "/" in name or name in PRIMITIVES or name == "wstring":
        return _plain(name)
    if name == "Header":
        # It lived in roslib until 2010.
        return "roslib/Header" if "roslib/Header" in known else "std_msgs/Header"
    return f"{owner.partition('/')[0]}/{name}"


def _plain(type_name: str) -> str:
    """`package/Name`, which writers spell with and without `/msg/`."""
    return type_name.replace("::", "/").replace("/msg/", "/")


def _parse_idl(text: str) -> Definitions:
    from rosbags.typesys import TypesysError, get_types_from_idl

    if len(text) > LARGEST_IDL:
        raise UndecodableError(f"its IDL is longer than the limit of {LARGEST_IDL:,} characters")
    types = {}
    try:
        for section in filter(str.strip, SECTION.split(text)[::2]):
            types.update(get_types_from_idl(re.sub(r"(?m)^[ \t]*#.*$", "", section)))
    except (TypesysError, RecursionError) as error:
        raise UndecodableError("its IDL definition is malformed") from error
    return _from_rosbags(types)


@lru_cache
def _standard(store: str) -> Definitions:
    return _from_rosbags(import_module(f"rosbags.typesys.stores.{store}").FIELDDEFS)


def _from_rosbags(types: Mapping[str, Any]) -> Definitions:
    from rosbags.interfaces import Nodetype

    def field(name: str, node: Nodetype, about: Any) -> Field:
        if node in (Nodetype.ARRAY, Nodetype.SEQUENCE):
            item, length = about
            return Field(
                name, field(name, *item).type, True, length if node == Nodetype.ARRAY else None
            )
        return Field(name, about[0] if node == Nodetype.BASE else _plain(about))

    return {
        _plain(type_name): [
            field(name, *about) for name, about in fields if not name.startswith("structure_needs_")
        ]
        for type_name, (_, fields) in types.items()
    }
