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
MEASURE = re.compile(r"(?P<measure>abs|max|min|mean)\s*\((?P<channel>.*)\)", re.IGNORECASE)
PHASE = re.compile(r"(?:during|in)\s+(?:phase\s*[=\s]\s*)?(?P<phase>\S.*)", re.IGNORECASE)
HOW = "Write it as CHANNEL > NUMBER, or as max(CHANNEL) < NUMBER during PHASE."


def is_comparison(condition: str) -> bool:
    """Whether it compares, and is not KEY=VALUE."""
    return COMPARISON.fullmatch(condition) is not None


@dataclass(frozen=True)
class Comparison:
    channel: str
    measure: str | None
    """Of all the readings. Without one, or with `abs`, a single reading is enough."""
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
                f'"{condition}" is no comparison. {HOW} The number has a decimal point and no '
                "unit: it is in the channel's own. Give a second comparison its own --where."
            )
        measured = MEASURE.fullmatch(subject)
        return cls(
            _unquoted(measured["channel"] if measured else subject),
            measured["measure"].lower() if measured else None,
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
            raise UsageError(f'No episode has the channel "{self.channel}". They have: {choices}.')
        return found

    def episodes(
        self, queried: Queried, channels: Sequence[str], phases: Sequence[str]
    ) -> set[str]:
        """The ids of those in which any of the channels meets it, within any of the phases."""
        rows = f"FROM readings WHERE channel IN ({literals(channels)})"
        rows += f" AND phase IN ({literals(phases)})" if phases else ""
        limit = f"{self.operator} {self.number:.17e}"
        if self.measure in (None, "abs"):
            rows += f" AND {self.measure or ''}(value) {limit}"
        else:
            rows += f" GROUP BY episode_id, channel HAVING {self.measure}(value) {limit}"
        return set(ask(queried, f"SELECT DISTINCT episode_id {rows}")["episode_id"].to_pylist())


def _fits(name: str, pattern: str) -> bool:
    """Only `*` and `?` are special, since names hold brackets."""
    plain = pattern.replace("[", "[[]")
    return fnmatchcase(name, plain) or fnmatchcase(name, f"*[:./]{plain}")


def _unquoted(text: str) -> str:
    return text.strip().strip("\"'")
