"""Takes names, places and free text out of a log's tables before they are stored."""

import hmac
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.errors import UnreadableLogError
from regrasp.privacy.personal import holds_names, is_free_text, place_columns, says_person
from regrasp.profile.privacy import PrivacySettings, is_listed
from regrasp.records import LOG_TIME, STAMP, Finding, Label, Log
from regrasp.roles import Role, is_robot_description

PSEUDONYM_DIGITS = 12
SHORTEST_NAME_SOUGHT = 3
"""Shorter names, such as initials, would match what is no name."""


def scrub(log: Log, settings: PrivacySettings, secret: bytes) -> Log:
    """The log with pseudonyms for names, and without the GPS and free text that is not kept."""
    streams: dict[str, pa.Table] = {}
    withheld: list[str] = []
    for stream, table in log.streams.items():
        content = [column for column in table.column_names if column not in (LOG_TIME, STAMP)]
        places = place_columns(content)
        dropped = [each for each in content if _is_withheld(log, stream, each, places, settings)]
        if dropped and dropped == content:
            withheld.append(stream)
        else:
            withheld += [f"{stream}:{column}" for column in dropped]
            streams[stream] = _without_comments(stream, table.drop_columns(dropped))
    advice = f"GPS and free text are not stored: {', '.join(withheld)}. "
    advice += "To store some all the same, list them under keep in the profile's [privacy]."
    if withheld and not any(len(table) for table in streams.values()):
        raise UnreadableLogError(f"{log.name}: holds nothing else. {advice}")
    return replace(
        log,
        streams=_with_pseudonyms(streams, settings, secret),
        types={stream: kind for stream, kind in log.types.items() if stream in streams},
        roles={stream: role for stream, role in log.roles.items() if stream in streams},
        warnings=(*log.warnings, Finding("withheld", "info", advice)) if withheld else log.warnings,
    )


def scrub_labels(labels: Sequence[Label], settings: PrivacySettings, secret: bytes) -> list[Label]:
    """The labels with pseudonyms for names, also where a note or group repeats such a name."""
    kinds = {label.kind for label in labels}
    personal = {kind for kind in kinds if says_person(kind) or is_listed(kind, settings.names)}
    rename = _renamer((label.value for label in labels if label.kind in personal), secret)
    return [
        replace(label, value=pseudonym(label.value, secret))
        if label.kind in personal
        else replace(label, value=rename(label.value))
        for label in labels
    ]


def pseudonym(name: str, secret: bytes) -> str:
    """The same stand-in for every spelling of a name. Without the secret it cannot be guessed."""
    plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    if not plain:
        return ""
    return "person-" + hmac.digest(secret, plain.encode(), "sha256").hex()[:PSEUDONYM_DIGITS]


def _is_withheld(
    log: Log, stream: str, column: str, places: set[str], settings: PrivacySettings
) -> bool:
    table, role = log.streams[stream], log.roles[stream]
    if _is_named(stream, column, settings.keep) or _has_names(stream, table, column, settings):
        return False
    if _is_string(table[column]) and is_robot_description(stream):
        return False
    if role in (Role.GPS, Role.TEXT) or column in places:
        return True
    return _is_string(table[column]) and is_free_text(column, _distinct(table[column]))


def _without_comments(stream: str, table: pa.Table) -> pa.Table:
    """A URDF's comments often name its authors."""
    if not is_robot_description(stream):
        return table
    columns = (
        pc.replace_substring_regex(each, "(?s)<!--.*?-->", "") if _is_string(each) else each
        for each in table.columns
    )
    return pa.table(list(columns), table.schema)


def _with_pseudonyms(
    streams: dict[str, pa.Table], settings: PrivacySettings, secret: bytes
) -> dict[str, pa.Table]:
    personal = {
        (stream, column)
        for stream, table in streams.items()
        for column in table.column_names
        if column not in (LOG_TIME, STAMP) and _has_names(stream, table, column, settings)
    }
    if not personal:
        return streams
    names = [name for stream, column in personal for name in _distinct(streams[stream][column])]
    rename = _renamer(names, secret)

    def rewritten(stream: str, column: str) -> pa.ChunkedArray:
        values = streams[stream][column]
        if (stream, column) in personal:
            return _map_values(values, lambda name: pseudonym(name, secret))
        return _map_values(values, rename) if _is_string(values) else values

    return {
        stream: pa.table({column: rewritten(stream, column) for column in table.column_names})
        for stream, table in streams.items()
    }


def _has_names(stream: str, table: pa.Table, column: str, settings: PrivacySettings) -> bool:
    return _is_named(stream, column, settings.names) or holds_names(stream, table.field(column))


def _is_named(stream: str, column: str, patterns: Sequence[str]) -> bool:
    return any(is_listed(name, patterns) for name in (stream, column, f"{stream}:{column}"))


def _renamer(names: Iterable[str], secret: bytes) -> Callable[[str], str]:
    """A function that swaps these names for their pseudonyms within any text."""
    worded = {name.strip() for name in names if any(letter.isalpha() for letter in name)}
    sought = [name for name in worded if len(name) >= SHORTEST_NAME_SOUGHT]
    if not sought:
        return str
    longest_first = "|".join(map(re.escape, sorted(sought, key=len, reverse=True)))
    whole_name = re.compile(rf"(?<![^\W_])(?:{longest_first})(?![^\W_])", re.IGNORECASE)
    return lambda text: whole_name.sub(lambda found: pseudonym(found[0], secret), text)


def _is_string(values: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(values.type))


def _distinct(values: pa.ChunkedArray) -> list[str]:
    distinct: list[str] = values.unique().drop_null().cast(pa.string()).to_pylist()
    return distinct


def _map_values(values: pa.ChunkedArray, change: Callable[[str], str]) -> pa.Array:
    encoded = values.cast(pa.string()).combine_chunks().dictionary_encode()
    changed = pa.array([change(value) for value in encoded.dictionary.to_pylist()], pa.string())
    return changed.take(encoded.indices)
