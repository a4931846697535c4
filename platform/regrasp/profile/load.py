"""Read a profile, and change a part of it."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from regrasp.core.errors import ProfileError
from regrasp.core.spelling import plain_word
from regrasp.profile.mistakes import explain_error, explain_syntax
from regrasp.profile.schema import Profile
from regrasp.profile.spelling import respell

MOST_BYTES = 2**20
MOST_MISTAKES_SHOWN = 10


def load_profile(path: Path) -> Profile:
    """The profile in a file."""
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
    try:
        return Profile.model_validate(respell(tomllib.loads(text), Profile))
    except tomllib.TOMLDecodeError as error:
        raise ProfileError(f"{origin}: {explain_syntax(error, text)}") from None
    except RecursionError:
        raise ProfileError(f"{origin}: nests lists or tables too deeply. Flatten them.") from None
    except ValidationError as invalid:
        by_place = {explain_error(each): None for each in invalid.errors()}
        mistakes = [f"{origin}: {each}" for each in list(by_place)[:MOST_MISTAKES_SHOWN]]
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
    return next((each for each in table if plain_word(each) == key), key)
