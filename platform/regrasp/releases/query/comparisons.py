"""Conditions on an episode's readings, such as `force.z > 40 during insertion`."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from regrasp.core.errors import UsageError, list_choices, name_some
from regrasp.releases.query.database import ask
from regrasp.releases.query.sources import Queried
from regrasp.releases.query.stored import literals

OPERATORS = {
    "<": "<",
    "<=": "<=",
    "≤": "<=",
    ">": ">",
    ">=": ">=",
    "≥": ">=",
    "==": "=",
    "!=": "<>",
}
COMPARISON = re.compile(
    r"(?P<subject>[^=<>≤≥]*?)(?P<operator><=|>=|==|!=|[<>≤≥])\s*(?P<number>\S*)(?P<rest>.*)",
    re.DOTALL,
)
MEASURE = re.compile(r"(?P<measure>max|min|mean)\s*\((?P<inner>.*)\)", re.IGNORECASE)
ABSOLUTE = re.compile(r"\s*abs\s*\((?P<inner>.*)\)\s*", re.IGNORECASE)
PHASE = re.compile(r"(?:during|in)\s+(?:phase\s*[=\s]\s*)?(?P<phase>\S.*)", re.IGNORECASE)
DECIDED_BY = {">": "max", ">=": "max", "<": "min", "<=": "min"}
HOW = "Write it as CHANNEL > NUMBER, or as max(CHANNEL) < NUMBER during PHASE."


def is_comparison(condition: str) -> bool:
    """Whether it compares, and is not KEY=VALUE."""
    return COMPARISON.fullmatch(condition) is not None


@dataclass(frozen=True)
class Comparison:
    channel: str
    measure: str | None
    """Of all the readings. Without one, a single reading is enough."""
    is_absolute: bool
    operator: str
    number: float
    phase: str | None

    @classmethod
    def parse(cls, condition: str) -> Self:
        found = COMPARISON.fullmatch(condition)
        if not found or not (subject := found["subject"].strip()):
            raise UsageError(f'"{condition}" names no channel. {HOW}')
        try:
            number = float(found["number"])
        except ValueError:
            number = math.nan
        phase = PHASE.fullmatch(rest := found["rest"].strip())
        if not math.isfinite(number) or (rest and not phase):
            raise UsageError(
                f'"{condition}" is no comparison of a channel. {HOW} Leave out the unit, write '
                'decimals with ".", and give a second comparison its own --where. For a label, '
                "write cause=jam or day=2026-01-05.., and use --exclude for its opposite."
            )
        measured = MEASURE.fullmatch(subject)
        absolute = ABSOLUTE.fullmatch(subject := measured["inner"] if measured else subject)
        return cls(
            _unquoted(absolute["inner"] if absolute else subject),
            measured["measure"].lower() if measured else None,
            absolute is not None,
            OPERATORS[found["operator"]],
            number,
            _unquoted(phase["phase"]) if phase else None,
        )

    def channels_among(self, known: Sequence[str]) -> list[str]:
        """The channel of this name, the only one whose name ends so, or all that fit a pattern."""
        wanted = self.channel.casefold()
        ending = re.compile(rf"(?:.*[:./])?{re.escape(wanted)}")
        same = [name for name in known if name == self.channel]
        same = same or [name for name in known if name.casefold() == wanted]
        found = same or [name for name in known if ending.fullmatch(name.casefold())]
        if len(found) > 1:
            raise UsageError(
                f'"{self.channel}" may mean {name_some(found)}. Write one in full, or '
                f'"*{self.channel}" for all of them.'
            )
        found = found or [name for name in known if _fits(name.casefold(), wanted)]
        if not found:
            choices = list_choices(self.channel, known)
            raise UsageError(
                f'No episode has the channel "{self.channel}". They have: {choices}. '
                "To compare anything else, such as duration_s, use --query."
            )
        return found

    def episodes(
        self, queried: Queried, channels: Sequence[str], phases: Sequence[str]
    ) -> set[str]:
        """The ids of those in which any of the channels meets it, within any of the phases."""
        limit, value = (
            f"{self.operator} {self.number:.17e}",
            "abs(value)" if self.is_absolute else "value",
        )
        of_channels = f"channel IN ({literals(channels)})"
        if not phases and (extreme := self._deciding_extreme()):
            rows = f"FROM extremes WHERE {of_channels} AND {extreme} {limit}"
        elif self.measure:
            readings = _within(f"FROM readings WHERE {of_channels}", phases)
            rows = f"{readings} GROUP BY episode_id, channel HAVING {self.measure}({value}) {limit}"
        else:
            rows = _within(f"FROM readings WHERE {of_channels} AND {value} {limit}", phases)
        return set(ask(queried, f"SELECT DISTINCT episode_id {rows}")["episode_id"].to_pylist())

    def _deciding_extreme(self) -> str | None:
        """What of the view `extremes` gives the same answer as all the readings, if anything."""
        extreme = self.measure or DECIDED_BY.get(self.operator)
        if self.is_absolute:
            return "greatest(abs(min), abs(max))" if extreme == "max" else None
        return extreme if extreme in ("min", "max") else None


def channels_of(queried: Queried) -> list[str]:
    return sorted(ask(queried, "FROM channels")["channel"].to_pylist())


def _within(readings: str, phases: Sequence[str]) -> str:
    """A phase may lie within another. An instant on the border of two belongs to the later."""
    if not phases:
        return readings
    return f"""
        FROM ({readings}) AS reading SEMI JOIN labels AS label
        ON label.episode_id = reading.episode_id AND kind = 'phase'
            AND label.value IN ({literals(phases)}) AND time_ns BETWEEN start_ns AND end_ns
            AND (time_ns < end_ns OR phase = label.value)
    """


def _fits(name: str, pattern: str) -> bool:
    """Only `*` and `?` are special, since names hold brackets."""
    plain = pattern.replace("[", "[[]")
    return fnmatchcase(name, plain) or fnmatchcase(name, f"*[:./]{plain}")


def _unquoted(text: str) -> str:
    return text.strip().strip("\"'")
