"""What a draft holds, and its Python text. Whatever came from the user is written as a literal."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined

from regrasp_sim.toolkit.faults import Fault

DIGITS, WIDEST_ARGUMENTS, INDENT = 3, 68, " " * 8


class Servo(NamedTuple):
    lowest: float
    highest: float
    tolerance: float


@dataclass(frozen=True)
class Draft:
    name: str
    path: Path
    floating: bool
    pose: Mapping[str, float]
    body: str
    """The one that is pushed and loaded."""
    servos: Mapping[str, Servo]
    faults: Mapping[str, Fault]
    may_touch: Sequence[str] = ()
    limits: Mapping[str, float] = field(default_factory=dict)

    def text(self) -> str:
        templates = Environment(
            undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
        )
        templates.filters |= {"literal": literal, "call": _call, "keywords": _keywords}
        template = files(__package__).joinpath("scenario.py.jinja").read_text("utf-8")
        return templates.from_string(template).render(draft=self)


def literal(value: object) -> str:
    """Python for text, a number, or a tuple or list of those."""
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False) if value.isprintable() else ascii(value)
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))})"
    return repr(float(f"{value:.{DIGITS}g}") if isinstance(value, float) else value)


def _keywords(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={literal(value)}" for name, value in values.items())


def _call(fault: Fault) -> str:
    given = {
        own.name: getattr(fault, own.name)
        for own in fields(fault)
        if getattr(fault, own.name) != own.default
    }
    if len(arguments := _keywords(given)) > WIDEST_ARGUMENTS:
        lines = (f"{INDENT}    {_keywords({name: value})},\n" for name, value in given.items())
        arguments = f"\n{''.join(lines)}{INDENT}"
    return f"{type(fault).__name__}({arguments})"
