"""What the name of a column, a key or a kind of label says, and what shape a value has."""

import re
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.roles import words_of
from regrasp.privacy.lexicon import WordClass, word_class_of
from regrasp.privacy.stand_ins import STAND_IN

PERSON_WORDS = {
    *("operator", "teleoperator", "demonstrator", "pilot", "technician", "supervisor", "employee"),
    *("user", "username", "author", "annotator", "reviewer", "collector", "participant"),
    *("email", "surname", "firstname", "lastname", "fullname", "nickname", "badge", "labeller"),
    *("labeler", "bediener", "mitarbeiter", "werker", "operador", "operatore", "operateur"),
}
BARE_PERSON_WORDS = {
    *("worker", "driver", "person", "who", "by", "staff", "owner", "engineer", "inspector"),
    *("tester", "student", "patient", "customer", "assignee", "login", "phone", "telephone", "tel"),
}
"""These mean a person only alone or with `name` or `id`, and so not in `motor_driver`."""
PERSON_PHRASES = [
    *({verb, "by"} for verb in ("recorded", "collected", "created", "operated", "reviewed")),
    *({verb, "by"} for verb in ("approved", "checked", "signed", "labelled", "labeled")),
    *({part, "name"} for part in ("first", "last", "full", "person", "worker", "subject")),
]
NOT_WHO_WORDS = {"mode", "state", "status", "command", "action", "input", "event", "frame", "type"}
"""With one of these, a column is about what a person did: `operator_mode`."""
NUMBER_WORDS = {"id", "number", "no", "nr"}
WRAPPER_WORDS = {"data", "value"}
FILLER_WORDS = NUMBER_WORDS | WRAPPER_WORDS | {"name"}
WORD = re.compile(r"[^\W\d_]+")
COMPOUND = re.compile(r"(?:.*\.)?([A-Za-z][a-z]+|[A-Z]+)[ _-]?([A-Za-z][a-z]{2,}|[A-Z]{3,})")
NOBODY = re.compile(
    r"[\W_]*(|n[\W_]*a|nan|null|nil|none|no|yes|true|false|0|0\.0|ok|unknown|unset|undefined|tbd"
    r"|no[ _-]?(one|body|operator)|auto|automatic|autonomous|anonymous|default)[\W_]*",
    re.IGNORECASE,
)

PLACE_WORDS = {
    *("latitude", "longitude", "gps", "gnss", "navsat", "easting", "northing", "nmea", "lla"),
    *("latlon", "latlng", "latlong", "lonlat", "lnglat", "utm", "ecef", "wgs", "geodetic"),
    *("geohash", "mgrs", "geolocation", "postcode", "zipcode", "breitengrad", "laengengrad"),
    *("latitud", "longitud", "latitudine", "longitudine", "llh"),
}
PRIVATE_KEYS = {"lat", "lon", "lng", "address", "street", "birthday", "dob"}
ANGLE_KEY = r"(?i)(lat|long?|lng)(dd|deg)?([^a-z]|$)"
DEGREES = r"^-?\d{1,3}\.\d{4,}$"
"""A key such as `fix_lat` may be a latency, so it says a place only of a value like this."""
PROSE_WORDS = {
    *("note", "notes", "comment", "comments", "remark", "remarks", "transcript", "transcription"),
    *("speech", "utterance", "asr", "stt", "chat", "dialogue", "heard", "said", "spoken", "tts"),
}
MACHINE_WORDS = {"state", "phase", "step", "stage", "skill", "mode", "fsm", "zustand", "schritt"}
"""Such a column holds the terms of a program, in whatever language."""
STATE_WORDS = MACHINE_WORDS | {
    *("status", "event", "error", "fault"),
    *("alarm", "code", "failure", "outcome", "result"),
}
TECHNICAL_COLUMN = re.compile(
    r"(.*\.)?((child_|parent_)?frame_id|encoding|format|distortion_model)"
)

LONGEST_CATEGORY = 64
MOST_WORDS_IN_CATEGORY = 4
UNSPACED_SENTENCE = re.compile(r"[\u0e00-\u0e7f\u3000-\u9fff]{10}")
SPOKEN = re.compile(
    r"\b(?:(?<!\w )I|[Ii]['\u2019]m|[Mm]y|[Yy]our?|[Ss]?[Hh]e|[Hh]is|[Hh]er) [a-z]{2}"
    r"|[a-z] (?:me|him|her)\b"
)
"""A pronoun within a phrase, which people use and machines' states do not."""
NO_CONTACT = re.compile(
    rf"{STAND_IN.pattern}|\b\d\d[./-]\d\d[./-](?:19|20)\d\d\b|\b(?:19|20)\d\d-\d\d-\d\d[\dT :+-]*"
    r"|\b(?:19|20)\d\d[/ ]?[01]\d[/ ]?[0-3]\d(?:[ -]?\d{2,6})*\b|\b\d\d-\d\d-\d\d[ -]\d\d-[\d-]+"
    r"|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
    r"|(?i:\b(?:error|fault|alarm|warning|errno|code|axis|joint|motor)[ #]{1,2}[1-9][\d-]*)"
)
"""Stand-ins, dates, UUIDs and numbered faults or parts, which could pass for contact details."""
CONTACT = re.compile(
    r"""
    \w@[^\W\d]
    | \b[A-Z]{2}\d\d(?:\ ?[A-Z\d]{4})(?:\ ?\d{4}){2}                         # bank accounts
    | \+[1-9][\d ()/-]{7} | \(\d{2,5}\)\ ?\d{3}                             # telephone numbers
    | (?<![\w.-])(?!0000|1\d{9}\b|1\d{12,}|\d\ \d\ )(?: \(?\d(?:\)?[ /-]?\d){8,14}
        | \d{3}\.\d{3}\.\d{4} | [2-9]\d{2,3}-\d{4} | 0[1-9](?:\.\d\d){4} )(?![^\Wx]|\.\d)
    | (?i:\b(?:tel|phone|mobile|call)\W{1,3}\d[\d ./-]{5})
    | (?i:\b\d+[a-z]?,?\ (?:\w+\ ){1,3}(?:street|road|avenue|boulevard|blvd|ave)\b)    # addresses
    | \b\d+[a-zA-Z]?,?\ (?:[A-Z]\w+\ ){1,3}
        (?:St|Rd|Dr|Ln|Drive|Lane|Way|Court|Close|Place|Square|Terrace)\b(?!\ [A-Z]?[a-z])
    | \b[A-Z]\w+\ (?:Street|Avenue|Boulevard)\b | \b[A-Z]\w+\ Road\ \d
    | (?i:(?:stra(?:ß|ss)e|str\.|gasse|straat)\ ?\d | \b(?:rue|calle|rua|avenida)\ \w)
    | (?<![\d.])[1-9]\d{0,2}\.\d{4,}°?\ ?[NS]?[,;/ ]\ ?-?\d{1,3}\.\d{4,}        # places
    | (?<![\d.])\d{6,7}\.\d+[^\d.]{1,12}\d{6,7}\.\d | \b\d{6}(?:\.\d+)?\ ?m?E\W{0,2}\d{7}
    | \d°\ ?\d+['\u2032] | \b\d\d?[C-X]\ ?[A-Z]{2}\ ?\d{4,5}\ ?\d{4,5}\b
    | \b[2-9CFGHJMPQRVWX]{8}\+[2-9CFGHJMPQRVWX]{2} | \$G[A-Z]{4},
    """,
    re.VERBOSE,
)


@lru_cache(maxsize=2**14)
def says_person(name: str) -> bool:
    """Whether the name of a column, a key or a kind of label says that its values are people."""
    words = words_of(name)
    own = words_of(name.rpartition(".")[2]) - FILLER_WORDS
    is_about_person = (
        words & PERSON_WORDS
        or (own and own <= BARE_PERSON_WORDS)
        or any(phrase <= words for phrase in PERSON_PHRASES)
    )
    return bool(is_about_person) and not words & (NOT_WHO_WORDS | PROSE_WORDS)


def is_person(name: str, value: str) -> bool:
    """Whether a value is a person, given the name of its column, key or kind.

    `operator_error` and `user_program` may hold what a person did or chose, as everyday words.
    """
    fit = COMPOUND.fullmatch(name)
    is_about_more = fit and fit[2].lower() not in PERSON_WORDS | FILLER_WORDS | {"initials"}
    may_be_deed = fit and is_about_more and fit[1].lower() in PERSON_WORDS
    return says_person(name) and not (may_be_deed and is_everyday(value))


def is_everyday(value: str) -> bool:
    """Whether a value has words that nobody is called, and no number that could be someone's."""
    words = WORD.findall(value)
    are_common = all(word_class_of(word.casefold()) is WordClass.COMMON for word in words)
    return are_common and max(map(len, words), default=0) > 2 and not re.search(r"\d{3}", value)


def says_prose(name: str) -> bool:
    """Whether a name says that its values are what someone wrote or said."""
    return bool(words_of(name) & PROSE_WORDS)


def says_private(key: str) -> bool:
    """Whether a key, in a text or in a table of keys and values, says a place or a remark."""
    words = words_of(key)
    is_place = words & PLACE_WORDS and not words & STATE_WORDS
    return bool(is_place or (words and words <= PRIVATE_KEYS | {"deg"}) or says_prose(key))


def is_private(key: str, value: str) -> bool:
    """Whether a value in a text is a place or a remark, given its key. "GPS: fix lost" is none."""
    if words_of(key) <= {"gps", "gnss"}:
        return bool(words_of(key)) and not is_everyday(value)
    return says_private(key) or bool(re.search(ANGLE_KEY, key) and re.match(DEGREES, value))


def full_name(stream: str, column: str) -> str:
    """A column's name, led by its stream's where it says nothing itself, as `data` does."""
    is_bare = words_of(column) <= FILLER_WORDS | {"text"}
    return f"{stream.rsplit('/', 1)[-1]} {column}" if is_bare else column


def holds_names(stream: str, column: str, values: pa.ChunkedArray) -> bool:
    """Whether a column says that it holds people's names, or their staff numbers."""
    name = full_name(stream, column)
    if not says_person(name):
        return False
    if pa.types.is_string(values.type):
        return True
    is_number = pa.types.is_integer(values.type) or (
        pa.types.is_floating(values.type) and not pc.any(pc.less(pc.floor(values), values)).as_py()
    )
    is_indexed = any(letter.isdigit() for letter in column)
    says_no_more = words_of(name) <= PERSON_WORDS | BARE_PERSON_WORDS | FILLER_WORDS
    return is_number and says_no_more and not is_indexed


def is_nobody(value: str) -> bool:
    """Whether a value only says that there is no name: `none`, `n/a`, `-`, `auto`."""
    return bool(NOBODY.fullmatch(value))


def is_prose(value: str) -> bool:
    """Whether a value is what someone wrote, as opposed to a state or a code."""
    value = STAND_IN.sub("x", value)
    is_long = len(value) > LONGEST_CATEGORY or len(value.split()) > MOST_WORDS_IN_CATEGORY
    is_sentence = is_long or UNSPACED_SENTENCE.search(value) or SPOKEN.search(value)
    return bool(is_sentence) or find_contact(value) is not None


def find_contact(text: str) -> int | None:
    """Where the first email address, telephone number, postal address or place on Earth is."""
    found = CONTACT.search(NO_CONTACT.sub(lambda harmless: "x" * len(harmless[0]), text))
    return found.start() if found else None
