"""Tells which columns hold a name, a place or free text."""

import re
from collections.abc import Sequence

import pyarrow as pa

from regrasp.roles import words_of

PERSON_WORDS = {
    *("operator", "teleoperator", "demonstrator", "pilot", "technician", "supervisor", "employee"),
    *("user", "username", "author", "annotator", "reviewer", "collector", "participant"),
    *("email", "surname", "firstname", "lastname", "fullname", "badge"),
}
PERSON_PHRASES = [
    *({verb, "by"} for verb in ("recorded", "collected", "created", "operated", "reviewed")),
    *({part, "name"} for part in ("first", "last", "full", "person", "worker", "subject")),
]
NOT_WHO_WORDS = {"mode", "state", "status", "command", "action", "input", "event", "frame", "type"}
"""With one of these, a column is about what a person did: `operator_mode`."""
NUMBER_WORDS = {"id", "number", "no", "nr"}
WRAPPER_WORDS = {"data", "value"}

PLACE_WORDS = {"latitude", "longitude", "gps", "gnss", "navsat", "easting", "northing", "nmea"}
SHORT_LATITUDE = {"lat"}
SHORT_LONGITUDE = {"lon", "lng", "long"}
MOTION_WORDS = {"acc", "accel", "acceleration", "vel", "velocity", "speed", "force", "error"}
"""With one of these, `lat` and `lon` mean lateral and longitudinal."""

PROSE_WORDS = {"note", "notes", "comment", "comments", "remark", "remarks", "transcript"}
TECHNICAL_COLUMNS = ("frame_id", "encoding", "format")
LONGEST_CATEGORY = 64
MOST_WORDS_IN_CATEGORY = 4
CONTACT_OR_SENTENCE = re.compile(
    r"\w@\w"  # an email address
    r"|\+\d[\d ()-]{7}|\(\d{3}\) ?\d{3}|\b\d{3}-\d{3}-\d{4}\b"  # a telephone number
    r"|[\u0e00-\u0e7f\u3000-\u9fff]{10}"  # a sentence in a script without spaces
)


def says_person(name: str) -> bool:
    """Whether the name of a column or a kind of label says that its values are people."""
    words = words_of(name)
    is_about_person = words & PERSON_WORDS or any(phrase <= words for phrase in PERSON_PHRASES)
    return bool(is_about_person) and not words & (NOT_WHO_WORDS | PROSE_WORDS)


def holds_names(stream: str, column: pa.Field) -> bool:
    """Whether a column holds people's names, or their staff numbers."""
    is_bare = words_of(column.name) <= WRAPPER_WORDS | NUMBER_WORDS | {"name"}
    name = f"{stream.rsplit('/', 1)[-1]} {column.name}" if is_bare else column.name
    if not says_person(name):
        return False
    if pa.types.is_string(column.type):
        return True
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    is_indexed = any(letter.isdigit() for letter in column.name)
    says_no_more = words_of(name) <= PERSON_WORDS | NUMBER_WORDS | WRAPPER_WORDS
    return is_number and says_no_more and not is_indexed


def place_columns(columns: Sequence[str]) -> set[str]:
    """The columns of a table that are a position on the Earth. A lone `lat` may be a latency."""
    all_words = words_of(" ".join(columns))
    is_paired = all_words & SHORT_LATITUDE and all_words & SHORT_LONGITUDE
    short_words = SHORT_LATITUDE | SHORT_LONGITUDE if is_paired else set()

    def is_place(words: set[str]) -> bool:
        return bool(words & PLACE_WORDS or (words & short_words and not words & MOTION_WORDS))

    return {column for column in columns if is_place(words_of(column))}


def is_free_text(column: str, values: Sequence[str]) -> bool:
    """Whether strings are what someone wrote, as opposed to states, names of frames and codes."""
    if column.endswith(TECHNICAL_COLUMNS):
        return False
    return bool(words_of(column) & PROSE_WORDS) or any(map(_is_prose, values))


def _is_prose(value: str) -> bool:
    is_long = len(value) > LONGEST_CATEGORY or len(value.split()) > MOST_WORDS_IN_CATEGORY
    return is_long or bool(CONTACT_OR_SENTENCE.search(value))
