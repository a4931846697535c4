"""The patterns by which a profile picks files and reads their names."""

import re
from functools import lru_cache
from pathlib import Path

LOG_FIELD = "log"
STREAM_FIELD = "stream"
MOST_WILDCARDS = 8

WILDCARD = re.compile(r"(\{[^{}]*\}|\*\*/|\*+)")


def fit_pattern(pattern: str | None, path: Path) -> re.Match[str] | None:
    """How the end of a path fits a pattern, if it does. Without a pattern, any path fits."""
    return compile_pattern(pattern or "*").search(path.as_posix())


@lru_cache
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """A regular expression for the end of a path, with a group for each `{field}`.

    `*` and `{field}` stand for part of one name, `{field:a|b}` for one of the choices, and `**/`
    for any folders. Letter case is ignored. An earlier field takes as much as it can.
    """
    pieces = WILDCARD.split(pattern.replace("\\", "/").removeprefix("./"))
    literals, wildcards = pieces[::2], pieces[1::2]
    if not pattern or any("{" in literal or "}" in literal for literal in literals):
        raise ValueError('is no pattern. Write it like "{outcome}/{log}_{stream}.csv"')
    if len(wildcards) > MOST_WILDCARDS:
        raise ValueError(f"has more than {MOST_WILDCARDS} fields and wildcards. Use fewer")
    expression = re.escape(literals[0])
    for wildcard, literal in zip(wildcards, literals[1:], strict=True):
        expression += _translate(wildcard, expression) + re.escape(literal)
    return re.compile(f"(?<![^/]){expression}$", re.IGNORECASE)


def _translate(wildcard: str, so_far: str) -> str:
    if wildcard == "**/":
        return "(?:[^/]+/)*"
    if wildcard.startswith("*"):
        return "[^/]*"
    field, _, choices = wildcard[1:-1].partition(":")
    field = field.strip().lower()
    if not field.isidentifier():
        raise ValueError(f"has the field {wildcard}, which is no word. Name it like {{outcome}}")
    if f"(?P<{field}>" in so_far:
        return f"(?P={field})"
    allowed = "|".join(re.escape(choice.strip()) for choice in choices.split("|"))
    return f"(?P<{field}>{allowed or '[^/]+'})"
