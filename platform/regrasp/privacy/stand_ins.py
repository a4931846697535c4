"""Keyed stand-ins: equal text gets the same one, and without the secret none can be guessed."""

import hmac
import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import combinations

PSEUDONYM_DIGITS, WITHHELD_DIGITS = 12, 10
STAND_IN = re.compile(
    rf"person-[0-9a-f]{{{PSEUDONYM_DIGITS}}}|withheld-[0-9a-f]{{{WITHHELD_DIGITS}}}"
)
LONGEST_RESTORED = 300
"""Characters of typed text, each part of which is tried."""


def plain_person(name: str) -> str:
    """One spelling of a person's name, whatever its letter case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@lru_cache(maxsize=2**14)
def pseudonym(name: str, secret: bytes) -> str:
    """The same stand-in for every spelling of a person's name."""
    plain = plain_person(name)
    return f"person-{_digest(plain, secret)[:PSEUDONYM_DIGITS]}" if plain else ""


def withheld(text: str, secret: bytes) -> str:
    """The stand-in for text that may be personal. Texts that differ stay different."""
    return f"withheld-{_digest(text, secret)[:WITHHELD_DIGITS]}"


def pseudonyms_in(texts: Iterable[str]) -> list[str]:
    """The people in scrubbed texts. By these a name is found in a path without being stored."""
    found = {stand_in for text in texts if "person-" in text for stand_in in STAND_IN.findall(text)}
    return sorted(stand_in for stand_in in found if stand_in.startswith("person-"))


def restored(stored: str, typed: str, secret: Callable[[], bytes]) -> str:
    """Stored text, with each stand-in put back whose original is a part of what a user typed.

    The owner of a home can thus find a log, a group or an operator by the real name. Others may
    not be allowed to read the secret, so it is asked for only where there is a stand-in.
    """
    if not STAND_IN.search(stored):
        return stored
    originals = _originals(typed[-LONGEST_RESTORED:], secret())
    return STAND_IN.sub(lambda found: originals.get(found[0], found[0]), stored)


@lru_cache(maxsize=16)
def _originals(typed: str, secret: bytes) -> dict[str, str]:
    parts = [typed[start:end] for start, end in combinations(range(len(typed) + 1), 2)]
    trimmed = [part for part in parts if part == part.strip()]
    return {made(part, secret): part for part in trimmed for made in (pseudonym, withheld)}


def _digest(text: str, secret: bytes) -> str:
    return hmac.digest(secret, text.encode(errors="surrogatepass"), "sha256").hex()
