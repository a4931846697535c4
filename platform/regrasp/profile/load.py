"""Read and edit a profile, check its names against the logs', and explain its mistakes."""

import json
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from regrasp.core.errors import ProfileError, list_choices
from regrasp.core.roles import Role
from regrasp.core.spelling import fits_name, plain_word, toml_key, toml_text, topic_of
from regrasp.profile.privacy import is_listed
from regrasp.profile.schema import Profile
from regrasp.profile.section import bare_type, choices_of, is_section, respell

MOST_BYTES = 2**20
MOST_KEY_PARTS = 32
LONG_KEY = re.compile(
    rf"""(?m)(?:^|[\[{{,])[ \t]*+(?:(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+)"""
    rf"{{{MOST_KEY_PARTS}}}"
)
"""The parser's memory grows with the square of a dotted key's length."""
MOST_MISTAKES_SHOWN = 10

MOST_CHARACTERS_SHOWN = 80

# The first expression found in the line at fault gives the advice.
SYNTAX_ADVICE = {
    r"[“”„‘’]": 'Replace the curly quotes with straight ones (").',  # noqa: RUF001
    r"[\u00a0\u2000-\u200b\u202f\u3000]": "It holds a special space. Type the line again.",
    r"^\s*```": "Remove the code fence.",
    r"^\s*\[[^\"']*/": 'Quote a name that holds a slash, as in [streams."/wrench"].',
    r"=\s*\"[^\"]*\\": "Write backslashes twice, or put the text in single quotes.",
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"=\s*-?\d+,\d": "Write a decimal point, or brackets around a list.",
    r"=\s*(#|$)": "Give it a value, or remove the line.",
    r"=\s*\[?\s*(?!true|false)[^\s\d\"'\[{+-]": 'Put text in quotes, as in role = "wrench".',
    r"^\s*\w+\s*:": "Write key = value.",
}
EXPECTED = {
    "model_type": "a section",
    "dict_type": "a table such as { name = ... }",
    "tuple_type": "a list such as [1, 2]",
    "string_type": "text in quotes",
}

Held = Mapping[str, Sequence[str]]


def load_profile(path: Path) -> Profile:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise ProfileError(f"{path}: {error.strerror}. `regrasp init` drafts a profile.") from None
    except UnicodeError:
        raise ProfileError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None
    return parse_profile(text, str(path))


def parse_profile(text: str, origin: str) -> Profile:
    """The profile in a text. An error names `origin`, each wrong key and what would be right."""
    if len(text) > MOST_BYTES:
        raise ProfileError(f"{origin}: is over {MOST_BYTES >> 20} MiB. Give a regrasp.toml.")
    text = text.removeprefix("\ufeff")
    if long_key := LONG_KEY.search(text):
        line = text.count("\n", 0, long_key.end()) + 1
        raise ProfileError(
            f"{origin}: line {line} has a key of more than the limit of {MOST_KEY_PARTS} parts. "
            "Put a name that holds dots in quotes."
        )
    try:
        return Profile.model_validate(respell(tomllib.loads(text), Profile))
    except tomllib.TOMLDecodeError as error:
        raise ProfileError(f"{origin}: {_explain_syntax(error, text)}") from None
    except RecursionError:
        raise ProfileError(f"{origin}: nests lists or tables too deeply. Flatten them.") from None
    except ValidationError as invalid:
        distinct = list(dict.fromkeys(map(_explain_error, invalid.errors())))
        mistakes = [f"{origin}: {mistake}" for mistake in distinct[:MOST_MISTAKES_SHOWN]]
        raise ProfileError("\n".join(mistakes)) from None
    except ValueError:
        raise ProfileError(f"{origin}: holds a number too long to read. Correct it.") from None


def set_key(text: str, section: str, key: str, value: Any) -> str:
    """The text of a valid profile with one key set, and its comments and layout kept."""
    import tomlkit  # Only commands that write a profile pay for this import.

    document: Any = tomlkit.parse(text.removeprefix("\ufeff"))
    section = _as_spelled(section, document)
    if section not in document:
        document[section] = tomlkit.table()
    table = document[section]
    key = _as_spelled(key, table)
    if table.get(key) != value:
        table[key] = value
    return tomlkit.dumps(document)


def _as_spelled(key: str, table: dict[str, Any]) -> str:
    return next((typed for typed in table if plain_word(typed) == key), key)


def _explain_syntax(error: tomllib.TOMLDecodeError, text: str) -> str:
    """The line that is no TOML, and the likely reason."""
    cause, _, position = str(error).partition(" (at ")
    lines = text.split("\n")
    found = re.search(r"line (\d+)", position)
    number = int(found[1]) if found else len(text.rstrip().split("\n"))
    line = lines[number - 1].strip("\r\t ")
    fitting = (advice for sign, advice in SYNTAX_ADVICE.items() if re.search(sign, line))
    advice = next(fitting, f"{cause}.")
    if cause.startswith("Cannot"):
        advice = "This section or key is already given above. Merge the two."
    return f"line {number} is not valid TOML: {line[:MOST_CHARACTERS_SHOWN]}\n{advice}"


def _explain_error(error: ErrorDetails) -> str:
    """The key that is wrong, and the values or keys that would be right."""
    path, kind = _follow(error["loc"])
    if error["type"] == "extra_forbidden":
        return _explain_unknown_key(path, str(error["loc"][-1]), kind)
    if path == ["format"] and isinstance(error["input"], int):
        return f"format = {_shown(error['input'])} is not known to this regrasp. Upgrade regrasp."
    if choices := choices_of(kind):
        valid = list_choices(str(error["input"]), map(json.dumps, choices))
        return f"{_place(path)} is {_shown(error['input'])}. It can be: {valid}."
    cause = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if error["type"] in EXPECTED:
        cause = f"should be {EXPECTED[error['type']]}"
    given = "" if isinstance(error["input"], dict) else f" = {_shown(error['input'])}"
    return f"{_place(path)}{given}: {cause.rstrip('.')}."


def _explain_unknown_key(path: Sequence[str | int], key: str, section: Any) -> str:
    where = f"[{_place(path)}]" if path else "the profile"
    if plain_word(key) in section.model_fields:
        return f'{where} has "{key}" twice, in two spellings. Keep one.'
    homes = [
        f"[{name}]"
        for name, field in Profile.model_fields.items()
        if plain_word(key) in getattr(field.annotation, "model_fields", ())
    ]
    hint = f" That key belongs under {' or '.join(homes)}." if homes else ""
    choices = list_choices(key, section.model_fields)
    return f'{where} has no key "{key}".{hint} It has: {choices}.'


def _follow(location: Sequence[str | int]) -> tuple[list[str | int], Any]:
    """As much of an error's location as names keys of the schema, and the type found there."""
    path: list[str | int] = []
    kind: Any = Profile
    for step in location:
        if is_section(kind) and step in kind.model_fields:
            kind = kind.model_fields[step].annotation
        elif get_origin(kind) in (dict, tuple):
            kind = get_args(kind)[1 if get_origin(kind) is dict else 0]
        else:
            break
        kind = bare_type(kind)
        path.append(step)
    return path, kind


def _place(path: Sequence[str | int]) -> str:
    steps = [f"#{step + 1}" if isinstance(step, int) else toml_key(step) for step in path]
    return ".".join(steps).replace(".#", " #") or "the profile"


def _shown(value: object) -> str:
    return json.dumps(value, default=str, ensure_ascii=False)[:MOST_CHARACTERS_SHOWN]


def check_profile(profile: Profile, held: Held, origin: str) -> None:
    """Refuse a profile that names a stream or column which no log holds, as a typing error does.

    `held` maps each stream seen in any log to its columns. With no log there is nothing to check.
    """
    mistakes = [*_unknown_streams(profile, held), *_unknown_columns(profile, held)] if held else []
    mistakes += _read_from_ignored(profile, held)
    if profile.labels.success and profile.episodes.by != "log":
        mistakes.append(
            "`success` under [labels] judges a whole log, but [episodes] cuts it into attempts. "
            f"Write columns = {{ outcome = {toml_text(profile.labels.success)} }} instead."
        )
    if mistakes:
        raise ProfileError("\n".join(f"{origin}: {mistake}" for mistake in mistakes))


def _unknown_streams(profile: Profile, held: Held) -> Iterator[str]:
    """Each name is matched as its step matches it, so that no accepted name is without effect."""
    align, privacy, marker = profile.align, profile.privacy, profile.episodes.stream
    with_topics = {*held, *map(topic_of, held)}
    unknown = {
        "[streams]": [name for name in profile.streams if name not in with_topics],
        "[align]": [
            *(name for name in align.clocks if name not in with_topics),
            *(name for name in [align.reference] if name and name not in held),
        ],
        "[episodes]": [marker] if marker and not _fits(marker, held) else [],
        "[privacy]": [
            *(name for name in privacy.no_people if not _lists_any(name, held)),
            *(name for name in privacy.no_speech if not _lists_any(name, held)),
            *(name for name in privacy.zones if not _lists_any(name, with_topics)),
            *(name for name in privacy.registered if name not in held),
        ],
    }
    for key, names in unknown.items():
        for name in names:
            yield f'{key} names the stream "{name}", which no log holds. {_they_have(name, held)}'


def _unknown_columns(profile: Profile, held: Held) -> Iterator[str]:
    for stream in (name for name in profile.streams if name in held):
        settings = profile.stream(stream)
        for name in (*settings.channels, *settings.exclude, *settings.units, *settings.roles):
            if not _fits(name, held[stream]):
                choices = list_choices(name, held[stream])
                yield f'[streams.{toml_key(stream)}] has no column "{name}". It has: {choices}.'

    columns = [column for names in held.values() for column in names]
    named = {
        "[episodes]": [*filter(None, [profile.episodes.column])],
        "[labels]": profile.labels.answer_columns,
        "[logs]": profile.logs.text,
    }
    for key, names in named.items():
        for name in names:
            if not _fits(name, _references(held)):
                they_have = _they_have(name, [*columns, *held])
                yield f'{key} names the column "{name}", which no log holds. {they_have}'


def _read_from_ignored(profile: Profile, held: Held) -> Iterator[str]:
    """An ignored stream is not stored, so nothing could be read from it."""
    ignored = [name for name in held if profile.stream(name).role is Role.IGNORE]
    stored = {name: columns for name, columns in held.items() if name not in ignored}
    episodes, align = profile.episodes, profile.align
    named = (*profile.labels.answer_columns, episodes.column, episodes.stream, align.reference)
    for name in filter(None, named):
        for stream in () if _fits(name, _references(stored)) else ignored:
            if _fits(name, _references({stream: held[stream]})):
                yield (
                    f'"{name}" is needed, but the role of {stream} is "ignore", so it is not '
                    'stored. To store it and hide it from models, write role = "state".'
                )


def _references(held: Held) -> list[str]:
    """Every way to name a stream or one of its columns."""
    columns = [(stream, column) for stream, names in held.items() for column in names]
    return [*(column for _, column in columns), *map(":".join, columns), *held]


def _fits(pattern: str, names: Iterable[str]) -> bool:
    return any(fits_name(name, [pattern]) for name in names)


def _lists_any(pattern: str, names: Iterable[str]) -> bool:
    return any(is_listed(name, [pattern]) for name in names)


def _they_have(wrong: str, names: Iterable[str]) -> str:
    return f"They have: {list_choices(wrong, names)}."
