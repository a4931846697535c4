"""The shape of a ROS message, from `.msg` text, IDL or the types that ROS itself ships."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from importlib import import_module
from typing import Any

from regrasp.ingest.bags.messages import Topic
from regrasp.ingest.errors import UndecodableError
from regrasp.ingest.limits import DEEPEST_NESTING, LARGEST_RECORD, MIB, MOST_FIELDS

LARGEST_IDL = MIB // 4
ROS2_RELEASES = ("lyrical", "kilted", "jazzy", "iron", "humble", "galactic", "foxy", "dashing")

SECTION = re.compile(r"^={3,}[ \t\r]*\n(?:MSG|IDL):[ \t]*(\S+)", re.MULTILINE)
CONSTANT = re.compile(r"\S+\s+\w+\s*=")
FIELD = re.compile(
    r"(?P<type>[\w/]+)(?:<=\d+)?(?P<array>\[(?:<=\d+|(?P<length>\d{1,12}))?\])?\s+(?P<name>\w+)"
)


@dataclass(frozen=True)
class Field:
    """One line of a definition."""

    name: str
    type: str
    is_array: bool = False
    length: int | None = None


Definitions = Mapping[str, Sequence[Field]]


@dataclass(frozen=True)
class Number:
    kind: str
    """As NumPy has it: `f`, `i` or `u`, or `b` for a boolean."""
    size: int


@dataclass(frozen=True)
class Text:
    pass


@dataclass(frozen=True)
class Array:
    item: "Shape"
    length: int | None
    """None where each message states its own."""


@dataclass(frozen=True)
class Struct:
    fields: tuple[tuple[str, "Shape"], ...]

    @cached_property
    def field_count(self) -> int:
        """The number of fields, with those of the structs in it."""
        return sum(field_count(shape) for _, shape in self.fields)


Shape = Number | Text | Array | Struct

BYTE = Number("u", 1)
COUNT = Number("u", 4)
PRIMITIVES: dict[str, Shape] = {
    **{f"int{8 * size}": Number("i", size) for size in (1, 2, 4, 8)},
    **{f"uint{8 * size}": Number("u", size) for size in (1, 2, 4, 8)},
    **{f"float{8 * size}": Number("f", size) for size in (4, 8)},
    **dict.fromkeys(["byte", "char", "octet"], BYTE),
    "bool": Number("b", 1),
    "string": Text(),
    "time": Struct((("sec", COUNT), ("nanosec", COUNT))),
    "duration": Struct((("sec", Number("i", 4)), ("nanosec", Number("i", 4)))),
}


def _build(root: str, fields_of: Callable[[str], Sequence[Field]]) -> Struct:
    """The shape of a type, given the fields of each type by its `package/Name`."""
    built: dict[str, Struct] = {}

    def struct(name: str, depth: int) -> Struct:
        if depth > DEEPEST_NESTING:
            raise UndecodableError(f"its type nests deeper than the limit of {DEEPEST_NESTING}")
        if name not in built:
            fields = {field.name: shape(field, depth) for field in fields_of(name)}
            built[name] = Struct(tuple(fields.items()))
        if built[name].field_count > MOST_FIELDS:
            raise UndecodableError(f"its type has more than the limit of {MOST_FIELDS:,} fields")
        return built[name]

    def shape(field: Field, depth: int) -> Shape:
        if field.type == "wstring":
            raise UndecodableError("it holds a wstring, which each middleware lays out differently")
        if (field.length or 0) > LARGEST_RECORD:
            raise UndecodableError(f'its array "{field.name}" is longer than any message')
        item = PRIMITIVES.get(field.type) or struct(field.type, depth + 1)
        return Array(item, field.length) if field.is_array else item

    return struct(root, 0)


def field_count(shape: Shape) -> int:
    match shape:
        case Struct():
            return 1 + shape.field_count
        case Array(item):
            return field_count(item)
    return 1


def has_fixed_size(shape: Shape) -> bool:
    """Whether the shape holds no string, and no array that states its own length."""
    match shape:
        case Struct(fields):
            return all(has_fixed_size(field) for _, field in fields)
        case Array(item, length):
            return length is not None and has_fixed_size(item)
    return isinstance(shape, Number)


def shapes_of(topic: Topic, supplied: Mapping[str, str]) -> Iterator[Struct]:
    """The shapes that a topic's messages may have, the likeliest first.

    A bag that embeds the definition leaves one, and so does a profile that supplies it. Otherwise
    each release of ROS has its say, since standard types such as `BatteryState` and `Range` have
    gained fields.
    """
    root, is_ros1 = _plain(topic.type), topic.encoding == "ros1"
    embedded = _embedded(topic)
    texts = {_plain(name): text for name, text in supplied.items()}
    seen: list[Struct] = []
    borrowed: list[str] = []

    def fields_of(store: str, name: str) -> Sequence[Field]:
        if name in embedded:
            return embedded[name]
        if name in texts:
            return list(_parse_msg(name, texts[name], (), is_ros1))
        borrowed.append(name)
        return _standard(store)[name]

    for store in ["ros1_noetic"] if is_ros1 else [f"ros2_{name}" for name in ROS2_RELEASES]:
        borrowed.clear()
        try:
            shape = _build(root, partial(fields_of, store))
        except KeyError:
            continue
        if shape not in seen:
            seen.append(shape)
            yield shape
        if not borrowed:
            return
    if not seen:
        places = "neither the bag nor [logs.definitions] in the profile"
        raise UndecodableError(f"{places} defines {borrowed[-1] or 'their type'}")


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
            shown = repr(line[:60])
            raise UndecodableError(f"the definition of {owner} has the malformed line {shown}")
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
            fixed_length = length if node == Nodetype.ARRAY else None
            return Field(name, field(name, *item).type, True, fixed_length)
        return Field(name, about[0] if node == Nodetype.BASE else _plain(about))

    return {
        _plain(type_name): [
            field(name, *about) for name, about in fields if not name.startswith("structure_needs_")
        ]
        for type_name, (_, fields) in types.items()
    }
