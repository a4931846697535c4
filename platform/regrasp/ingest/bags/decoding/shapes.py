"""The shape of a ROS message, whichever language defined it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from regrasp.ingest.errors import UndecodableError
from regrasp.ingest.limits import DEEPEST_NESTING, LARGEST_RECORD, MOST_FIELDS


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
    **{
        f"{name}{8 * size}": Number(name[0], size)
        for name in ("int", "uint")
        for size in (1, 2, 4, 8)
    },
    "float32": Number("f", 4),
    "float64": Number("f", 8),
    "bool": Number("b", 1),
    "byte": BYTE,
    "char": BYTE,
    "octet": BYTE,
    "string": Text(),
    "time": Struct((("sec", COUNT), ("nanosec", COUNT))),
    "duration": Struct((("sec", Number("i", 4)), ("nanosec", Number("i", 4)))),
}


@dataclass(frozen=True)
class Field:
    """One line of a definition."""

    name: str
    type: str
    is_array: bool = False
    length: int | None = None


def build(root: str, fields_of: Callable[[str], Sequence[Field]]) -> Struct:
    """The shape of a type, given the fields of each type by its `package/Name`."""
    built: dict[str, Struct] = {}

    def struct(name: str, depth: int) -> Struct:
        if depth > DEEPEST_NESTING:
            raise UndecodableError(f"its type nests deeper than the limit of {DEEPEST_NESTING}")
        if name not in built:
            fields = {field.name: shape(field, depth) for field in fields_of(name)}
            built[name] = Struct(tuple(fields.items()))
            if built[name].field_count > MOST_FIELDS:
                raise UndecodableError(
                    f"its type has more than the limit of {MOST_FIELDS:,} fields"
                )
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
