"""A container's tasks and other text, as they may be stored."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.records import LOG_TIME, STAMP, Log
from regrasp.core.roles import Role, words_of
from regrasp.ingest.decode import DecodeSettings
from regrasp.privacy.personal import says_person
from regrasp.privacy.screen import ENCODED_TEXT
from regrasp.privacy.scrub import filter_for, scrub
from regrasp.privacy.things import things_in
from regrasp.profile.privacy import is_listed

TASK = "task"
VALUE = "value"
INSTRUCTION_WORDS = {
    "task",
    "subtask",
    "instruction",
    "instructions",
    "intent",
    "prompt",
    "language",
}
NO_INSTRUCTION_WORDS = {"id", "path", "file", "note", "notes", "comment", "comments", "owner"}
ROBOTS_NAMED_AS_PEOPLE = frozenset(
    [
        "apollo",
        "emika",
        "galaxea",
        "hope",
        "jr",
        "koch",
        "marvin",
        "pepper",
        "piper",
        "reachy",
        "sawyer",
        "stanford",
        "tiago",
    ]
)

Texts = Mapping[str, Sequence[str | None]]


def is_instruction(stream: str) -> bool:
    """Whether a stream's name says that its text tells the robot what to do."""
    words = words_of(stream)
    return bool(words & INSTRUCTION_WORDS) and not (
        words & NO_INSTRUCTION_WORDS or says_person(stream)
    )


class Wording:
    """Filters one log's text. Whoever a column or a label names is sought in its tasks too."""

    def __init__(
        self, settings: DecodeSettings, secret: bytes, texts: Texts, pseudonyms: Iterable[str]
    ) -> None:
        self._settings, self._secret = settings, secret
        self._privacy = settings.profile.privacy
        self._raw = {
            name: rows
            for name, rows in texts.items()
            if settings.profile.stream(name).role is not Role.IGNORE
        }
        self._scrubbed = self._as_columns_of_a_table()
        named = {
            raw
            for name, rows in self._scrubbed.items()
            for raw, stored in zip(self._raw[name], rows, strict=True)
            if raw and stored and stored.startswith("person-")
        }
        text = filter_for(self._privacy, secret, settings.stated)
        known = {person: person for person in pseudonyms}
        self._text = replace(text, people=known).knowing(sorted(named))

    def task(self, sentence: str, stream: str = TASK) -> str:
        """Word by word, with a stand-in for each that may be a name."""
        text = self._text
        if is_listed(stream, self._privacy.keep) or is_listed(TASK, self._privacy.keep):
            return text.kept(sentence)
        if is_listed(stream, self._privacy.names) or _is_encoded(sentence):
            return text.hidden(sentence)
        things = {word for word in things_in(sentence) if text.person(word) not in text.people}
        return replace(text, trusted=text.trusted | things).words(sentence)

    def robot_type(self, stated: str) -> str:
        if is_listed("robot_type", self._privacy.keep):
            return self._text.kept(stated)
        trusted = self._text.trusted | ROBOTS_NAMED_AS_PEOPLE
        return replace(self._text, trusted=trusted).term(stated)

    def texts(self) -> dict[str, list[str | None]]:
        """Each column's rows. Where a table would lose the column, each value gets a stand-in."""
        return {name: self._column(name) for name in self._raw}

    def _column(self, name: str) -> list[str | None]:
        rows = self._raw[name]
        values = {value for value in rows if value}
        if is_instruction(name):
            stored = {value: self.task(value, name) for value in values}
        elif name in self._scrubbed and not any(map(_is_encoded, values)):
            return self._scrubbed[name]
        else:
            stored = {value: self._text.hidden(value) for value in values}
        return [stored[value] if value else value for value in rows]

    def _as_columns_of_a_table(self) -> dict[str, list[str | None]]:
        """What is stored of such columns in any other format."""
        streams = {TASK: _as_stream([""])} | {
            name: _as_stream(rows) for name, rows in self._raw.items() if not is_instruction(name)
        }
        roles = {name: self._settings.profile.stream(name).role or Role.SIGNAL for name in streams}
        roles[TASK] = Role.SIGNAL  # It always stays, and so the log is never refused as empty.
        log = Log("", "", streams, dict.fromkeys(streams, "text"), roles)
        stored = scrub(log, self._privacy, self._secret, self._settings.stated).streams
        return {name: table[VALUE].to_pylist() for name, table in stored.items() if name != TASK}


def _as_stream(rows: Sequence[str | None]) -> pa.Table:
    time_ns = np.arange(len(rows))
    return pa.table({LOG_TIME: time_ns, STAMP: time_ns, VALUE: pa.array(rows, pa.string())})


def _is_encoded(text: str) -> bool:
    return bool(pc.match_substring_regex(pa.scalar(text), ENCODED_TEXT).as_py())
