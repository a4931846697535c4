"""Takes names, places and free text out of a log's tables and labels before they are stored."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.errors import UnreadableLogError, first_few
from regrasp.core.records import LOG_TIME, STAMP, Finding, Label, Log
from regrasp.core.roles import Role, is_robot_description, words_of
from regrasp.core.spelling import plain_name, plain_word
from regrasp.privacy.lexicon import WordClass, word_class_of
from regrasp.privacy.motion_only import without_places
from regrasp.privacy.personal import (
    ANGLE_KEY,
    DEGREES,
    MACHINE_WORDS,
    STATE_WORDS,
    TECHNICAL_COLUMN,
    full_name,
    holds_names,
    is_person,
    is_prose,
    says_person,
    says_private,
    says_prose,
)
from regrasp.privacy.stand_ins import pseudonyms_in
from regrasp.privacy.text_filter import TextFilter, words_in
from regrasp.profile.privacy import PrivacySettings, is_listed
from regrasp.profile.schema import Profile

VALUE_COLUMN = re.compile(r"(?P<prefix>.*?)value", re.IGNORECASE)
KEY_COLUMN = re.compile(r"key|name|tag|signal|variable|parameter", re.IGNORECASE)
FILE_NAME = re.compile(r'(?<!\S)[^\s"]+\.[a-z][a-z0-9]{1,6}(?![\w"])')
AUTHORS_IN_URDF = r"""(?s)<!--.*?-->|/(?:home|Users)/[^/"'<>]+"""
"""What may name a URDF's authors: its comments, and home folders in the paths of meshes."""
DATE = r"\d{4}-\d\d-\d\d|\d\d[./]\d\d[./]\d{4}"
TIME_OR_NUMBER = rf"^(?:(?:{DATE})?[T ]?\d\d?:\d\d:[\d.,:+Z-]+|-?\d{{0,7}}(?:\.\d+)?)$"
GRID_COORDINATE = r"^-?\d{6,7}\.\d+$"
"""Metres on a map grid. As a key's value it has no neighbour to tell it from a reading."""
MOST_COLUMNS_NAMED = 20
FORMATS_WITH_TASKS = ("lerobot", "rlds", "hdf5", "zarr", "npz")

TERM_KINDS = {
    *("failure", "phase", "recovery", "recovery_outcome", "outcome", "split", "severity"),
    *("action", "object", "condition", "robot", "program", "payload"),
}
"""Their values are classes, which models learn and reports count."""
WORDED_KINDS = {"task", "intent", "instruction"}
"""Their values are needed however long they are."""
BOX_KINDS = {"box_2d", "box_3d", "person"}
BOX_REFERENCES = {"stream", "frame", "part"}


@dataclass(frozen=True)
class Stated:
    """The settings that change stored text, and no others, so that other edits decode no log."""

    columns: tuple[tuple[str, str], ...] = ()
    """Each column that labels are taken from, as the profile names it, with their kind."""
    words: tuple[str, ...] = ()
    """The words of vocabularies and of values to rename, which must stay as they are."""

    @classmethod
    def of(cls, profile: Profile) -> "Stated":
        labels, episodes = profile.labels, profile.episodes
        columns = [(column, plain_word(kind)) for kind, column in labels.columns.items()]
        columns += [(column, "failure") for column in labels.failures]
        columns += [(labels.success, "outcome")] if labels.success else []
        columns += [(labels.takeover, "takeover")] if labels.takeover else []
        values = [*labels.rename, *labels.rename.values(), *episodes.start_at, *episodes.end_at]
        values += [value for listed in labels.vocabulary.values() for value in listed]
        words = words_in(map(str, values))
        doubtful = (word for word in words if word_class_of(word) is not WordClass.COMMON)
        return cls(tuple(sorted(columns)), tuple(sorted(doubtful)))

    def kind_of(self, stream: str, column: str, *, or_stream: bool = True) -> str | None:
        """The kind of the labels that a column gives, if any. It may be named by its stream."""
        if not self.columns:
            return None
        names = {plain_name(column), plain_name(f"{stream}:{column}")}
        if or_stream:
            names.add(plain_name(stream))
        return next((kind for named, kind in self.columns if plain_name(named) in names), None)


NOTHING_STATED = Stated()


def scrub(
    log: Log, settings: PrivacySettings, secret: bytes, stated: Stated = NOTHING_STATED
) -> Log:
    """The log as it may be stored, with a finding that says what became of each column."""

    def is_kept(stream: str, column: str) -> bool:
        is_listed_to_keep = _is_named(stream, column, settings.keep)
        return is_listed_to_keep or _gives_classes(log, stream, column, stated)

    placeless, shifted = without_places(log, is_kept)
    names = {pair: _names_in(placeless, *pair, settings, stated) for pair in _columns(placeless)}
    text = filter_for(settings, secret, stated).knowing(chain(*names.values()))
    streams: dict[str, pa.Table] = {}
    reworded: list[str] = []
    for stream, table in placeless.streams.items():
        kept = {}
        for column in table.column_names:
            if people := names.get((stream, column)):
                values = _map_values(table[column], partial(_as_person, text, {*people}))
            else:
                values = _stored(placeless, stream, column, settings, stated, text)
            if values is not None:
                kept[column] = values
                if _differ(values, table[column]):
                    reworded.append(f"{stream}:{column}")
        if len(kept) == table.num_columns or kept.keys() - {LOG_TIME, STAMP}:
            streams[stream] = pa.table(kept)
    advice = _advice(list(_dropped(log, streams, shifted)), shifted, reworded)
    if advice and not any(len(table) for table in streams.values()):
        raise UnreadableLogError(f"{log.name}: holds nothing else. {advice}")
    lost_roles = {role for stream, role in log.roles.items() if stream not in streams}
    if Role.TEXT in lost_roles and log.format in FORMATS_WITH_TASKS:
        advice += " Any task among them is kept for exports, without what may be a name."
    warnings = [
        replace(old, message=_without_paths(old.message, log, text)) for old in log.warnings
    ]
    warnings += [Finding("withheld", "info", advice)] if advice else []
    return log.with_streams(streams, warnings)


def people_in(log: Log) -> list[str]:
    """The pseudonyms in a scrubbed log."""
    columns = (log.streams[stream][column] for stream, column in _columns(log))
    texts = (value for cells in columns if _is_string(cells) for value in _distinct(cells))
    return pseudonyms_in(texts)


def _stored(
    log: Log, stream: str, column: str, settings: PrivacySettings, stated: Stated, text: TextFilter
) -> pa.ChunkedArray | None:
    """What is stored of a column that holds no people, if anything."""
    table = log.streams[stream]
    values = table[column]
    if column in (LOG_TIME, STAMP):
        return values
    if _is_string(values) and is_robot_description(stream):
        return pc.replace_substring_regex(values, AUTHORS_IN_URDF, "")
    if _is_named(stream, column, settings.keep):
        return _map_values(values, text.kept) if _is_string(values) else values
    kind = stated.kind_of(stream, column)
    if log.roles[stream] is Role.TEXT and not kind:
        return None
    values = _without_private_values(table, column, text)
    if not _is_string(values) or TECHNICAL_COLUMN.fullmatch(column):
        return values
    if kind:
        return _map_values(values, partial(_cleaned_value, settings, text, kind))
    if pc.all(pc.match_substring_regex(values, TIME_OR_NUMBER)).as_py():
        return values  # They may be millions, all different.
    name = full_name(stream, column)
    if says_prose(name) or any(map(is_prose, _distinct(values))):
        return None
    if words_of(name) & MACHINE_WORDS:
        return _map_values(values, text.term)
    return _map_values(values, text.state if words_of(name) & STATE_WORDS else text.words)


def _without_private_values(table: pa.Table, column: str, text: TextFilter) -> pa.ChunkedArray:
    """In keys and values, as diagnostics have them, each row's key says what its value is."""
    values = table[column]
    if not (fit := VALUE_COLUMN.fullmatch(column)):
        return values
    for name in table.column_names:
        is_key = name.startswith(fit["prefix"]) and KEY_COLUMN.fullmatch(name, fit.end("prefix"))
        if is_key and _is_string(table[name]):
            for says, change in ((says_person, text.person), (says_private, text.hidden)):
                if keys := list(filter(says, _distinct(table[name]))):
                    values = _changed_where(pc.is_in(table[name], pa.array(keys)), values, change)
            if pc.any(is_place := _are_coordinates(table[name], values)).as_py():
                values = _changed_where(is_place, values, text.hidden)
    return values


def _changed_where(
    where: pa.ChunkedArray, values: pa.ChunkedArray, change: Callable[[str], str]
) -> pa.ChunkedArray:
    """Change the text in the marked rows. A number has no stand-in, so it becomes null."""
    return pc.if_else(where, _map_values(values, change) if _is_string(values) else None, values)


def _are_coordinates(keys: pa.ChunkedArray, values: pa.ChunkedArray) -> pa.ChunkedArray:
    is_angle = pc.match_substring_regex(keys, ANGLE_KEY).fill_null(False)
    if not (_is_string(values) or pc.any(is_angle).as_py()):
        return is_angle
    is_place = pc.and_(is_angle, pc.match_substring_regex(values.cast(pa.string()), DEGREES))
    if _is_string(values):
        return pc.or_(is_place, pc.match_substring_regex(values, GRID_COORDINATE))
    return is_place


def _dropped(raw: Log, streams: dict[str, pa.Table], shifted: Sequence[str]) -> Iterator[str]:
    for stream, table in raw.streams.items():
        if stream not in streams:
            yield stream
            continue
        stored = set(streams[stream].column_names)
        gone = (f"{stream}:{column}" for column in table.column_names if column not in stored)
        lost = [name for name in gone if name not in shifted]
        yield from [f"the rest of {stream}"] if lost and raw.roles[stream] is Role.GPS else lost


def _without_paths(message: str, log: Log, text: TextFilter) -> str:
    """Filter the file names in a reader's finding, since a path may hold a person's name."""
    stem = PurePosixPath(log.name).stem
    return FILE_NAME.sub(lambda name: text.file(name[0]), message.replace(stem, text.path(stem)))


def _advice(dropped: Sequence[str], shifted: Sequence[str], reworded: Sequence[str]) -> str:
    said = {
        "Places and free text are not stored": dropped,
        "Places are stored as metres from the first fix, which no model reads": shifted,
        "What may be a name is stored as a stand-in": reworded,
    }
    named = {what: first_few(names, MOST_COLUMNS_NAMED) for what, names in said.items() if names}
    sentences = "".join(f"{what}: {names}. " for what, names in named.items())
    return sentences and f"{sentences}To store some as they are, list them under keep in [privacy]."


def _columns(log: Log) -> Iterator[tuple[str, str]]:
    for stream, table in log.streams.items():
        yield from ((stream, name) for name in table.column_names if name not in (LOG_TIME, STAMP))


def _names_in(
    log: Log, stream: str, column: str, settings: PrivacySettings, stated: Stated
) -> list[str]:
    """The values of a column that are people. What the profile says outranks the column's name."""
    values = log.streams[stream][column]
    if _is_named(stream, column, settings.names):
        return _distinct(values)
    is_vouched_for = {column, f"{stream}:{column}"} & {*settings.keep}
    if is_vouched_for or not holds_names(stream, column, values):
        return []
    if _gives_classes(log, stream, column, stated):
        return []
    return [value for value in _distinct(values) if is_person(full_name(stream, column), value)]


def _as_person(text: TextFilter, people: set[str], value: str) -> str:
    return text.person(value) if value in people else text.remark(value)


def _gives_classes(log: Log, stream: str, column: str, stated: Stated) -> bool:
    """Whether the profile takes causes, phases or the like from just this column."""
    is_alone = log.streams[stream].num_columns == len((LOG_TIME, STAMP, column))
    return stated.kind_of(stream, column, or_stream=is_alone) in TERM_KINDS | WORDED_KINDS


def _differ(stored: pa.ChunkedArray, raw: pa.ChunkedArray) -> bool:
    return not stored.equals(raw) if _is_string(stored) else stored.null_count != raw.null_count


def _is_named(stream: str, column: str, patterns: Sequence[str]) -> bool:
    return any(is_listed(name, patterns) for name in (stream, column, f"{stream}:{column}"))


def _is_string(values: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(values.type))


def _distinct(values: pa.ChunkedArray) -> list[str]:
    return list(values.unique().drop_null().cast(pa.string()).to_pylist())


def _map_values(values: pa.ChunkedArray, change: Callable[[str], str]) -> pa.ChunkedArray:
    encoded = values.cast(pa.string()).combine_chunks().dictionary_encode()
    changed = pa.array([change(value) for value in encoded.dictionary.to_pylist()], pa.string())
    return pa.chunked_array([changed.take(encoded.indices)])


def scrub_labels(
    labels: Sequence[Label],
    settings: PrivacySettings,
    secret: bytes,
    stated: Stated = NOTHING_STATED,
) -> list[Label]:
    """The labels in their order, with stand-ins. A name in one is sought in all the others."""
    distinct = {(label.kind, label.value) for label in labels}
    names = {value for kind, value in distinct if _is_person(kind, value, settings)}
    text = filter_for(settings, secret, stated).knowing(sorted(names))
    cleaned = {pair: _cleaned_value(settings, text, *pair) for pair in distinct}

    def scrubbed(label: Label) -> Label:
        value = cleaned[label.kind, label.value]
        return label if value == label.value else replace(label, value=value)

    return list(map(scrubbed, labels))


def filter_for(settings: PrivacySettings, secret: bytes, stated: Stated) -> TextFilter:
    """The filter that trusts the words of a profile."""
    return TextFilter(secret, words_in([*settings.words, *stated.words]))


def _cleaned_value(settings: PrivacySettings, text: TextFilter, kind: str, value: str) -> str:
    """What may be stored of a label's value."""
    clean = text.person if _is_person(kind, value, settings) else _cleaner_of(kind, settings, text)
    return clean(value)


def _cleaner_of(kind: str, settings: PrivacySettings, text: TextFilter) -> Callable[[str], str]:
    if is_listed(kind, settings.keep):
        return text.kept
    if kind in BOX_KINDS:
        return partial(_box, text, text.person if kind == "person" else text.remark)
    if kind in TERM_KINDS:
        return text.term
    if kind == "group":
        return text.tag
    if kind in WORDED_KINDS:
        return text.words
    return text.hidden if says_private(kind) and not says_prose(kind) else text.remark


def _is_person(kind: str, value: str, settings: PrivacySettings) -> bool:
    is_said = is_person(kind, value) and kind not in (*BOX_KINDS, *settings.keep)
    return is_said or is_listed(kind, settings.names)


def _box(text: TextFilter, otherwise: Callable[[str], str], value: str) -> str:
    """A box keeps its numbers and what it refers to. It may be named after who is in it."""
    try:
        box = json.loads(value)
    except ValueError:
        return otherwise(value)
    if not isinstance(box, dict):
        return otherwise(value)
    if re.search(r"\d{6}", re.sub(r"\.\d+", "", str(box.get("centre")))):
        return text.hidden(value)  # So far from its frame's origin, it is a place on the Earth.
    texts = {key: value for key, value in box.items() if isinstance(value, str)}
    cleaned = {
        key: text.term(value) if key == "name" and otherwise != text.person else text.remark(value)
        for key, value in texts.items()
        if key not in BOX_REFERENCES
    }
    return value if box | cleaned == box else json.dumps(box | cleaned)
