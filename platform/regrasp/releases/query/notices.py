"""What a query names in vain. It would meet no row, which looks like an answer."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from contextlib import suppress

from regrasp.core.errors import list_choices
from regrasp.privacy.stand_ins import pseudonym, withheld

TEXT_OR_COMMENT = re.compile(r"'((?:[^']|'')*)'|--([^\n]*)|/\*(.*?)\*/", re.DOTALL)
WORD = re.compile(r"[^\W\d_]{2,}")
MOST_WORDS_IN_NAME = 4


def unknown(what: str, asked: Set[str], known: Collection[str]) -> Iterator[str]:
    for name in sorted(asked - set(known)):
        choices = list_choices(name, sorted(known))
        yield f'No reading is of the {what} "{name}". There are: {choices}.'


def texts_in(sql: str) -> set[str]:
    """What a query says in quotes and in comments."""
    return {"".join(found).replace("''", "'") for found in TEXT_OR_COMMENT.findall(sql)}


def real_names(
    texts: Iterable[str], stand_ins: Set[str], secret: Callable[[], bytes]
) -> dict[str, str]:
    """Each name within some texts that the data has a stand-in for, with that stand-in."""
    # A reader need not be allowed to read the secret.
    with suppress(PermissionError):
        key = secret()
        made = (
            (name, hide(name, key)) for name in _phrases(texts) for hide in (pseudonym, withheld)
        )
        return {name: stand_in for name, stand_in in made if stand_in in stand_ins}
    return {}


def _phrases(texts: Iterable[str]) -> Iterator[str]:
    """Each text, and each run of a few of its words."""
    for text in texts:
        yield text
        words = list(WORD.finditer(text))
        for place, first in enumerate(words):
            ends = (last.end() for last in words[place : place + MOST_WORDS_IN_NAME])
            yield from (text[first.start() : end] for end in ends)
