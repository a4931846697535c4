"""What every section of a profile has in common, and the spellings in which people type them.

Such as `[Align]`, `rate-hz`, `"Wrench"`, or one name for a list.
"""

import json
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict

from regrasp.core.spelling import plain_word


class Section(BaseModel):
    """Settings that are frozen, refuse unknown keys, and are documented by their docstrings."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


def respell(value: Any, annotation: Any) -> Any:
    """The value with the schema's spelling wherever it has only one meaning."""
    kind = bare_type(annotation)
    if is_section(kind) and isinstance(value, dict):
        return _respell_section(value, kind)
    if get_origin(kind) is dict and isinstance(value, dict):
        return {name: respell(item, get_args(kind)[1]) for name, item in value.items()}
    if get_origin(kind) is tuple and get_args(kind)[-1] is Ellipsis:
        items = value if isinstance(value, list) else [value]
        return [respell(item, get_args(kind)[0]) for item in items]
    if isinstance(value, bool) and kind in (int, float):
        return json.dumps(value)  # As text it is refused. As a flag it would pass for 1 or 0.
    if isinstance(value, str) and plain_word(value) in choices_of(kind):
        return plain_word(value)
    return value


def bare_type(annotation: Any) -> Any:
    """A type without its `| None` and its validators."""
    if get_origin(annotation) is Annotated:
        return bare_type(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        members = [member for member in get_args(annotation) if member is not NoneType]
        return bare_type(members[0]) if len(members) == 1 else annotation
    return annotation


def is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, BaseModel)


def choices_of(kind: Any) -> tuple[Any, ...]:
    """The values that a type allows, if it lists them."""
    if isinstance(kind, type) and issubclass(kind, Enum):
        return tuple(member.value for member in kind)
    return get_args(kind) if get_origin(kind) is Literal else ()


def _respell_section(table: dict[str, Any], section: type[BaseModel]) -> dict[str, Any]:
    """A key that is unknown, or there twice in two spellings, stays as typed and is refused."""
    fields = section.model_fields
    respelled: dict[str, Any] = {}
    for typed, value in table.items():
        key = plain_word(typed)
        is_free = key == typed or (key not in table and key not in respelled)
        if key in fields and is_free:
            respelled[key] = respell(value, fields[key].annotation)
        else:
            respelled[typed] = value
    return respelled
