"""Lets through the words that are known to be no name, and puts a stand-in for all else."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from regrasp.privacy.lexicon import FILE_ENDINGS, ROBOT_WORDS, WordClass, word_class_of
from regrasp.privacy.personal import (
    find_contact,
    is_everyday,
    is_nobody,
    is_person,
    is_private,
    is_prose,
    says_person,
)
from regrasp.privacy.stand_ins import STAND_IN, pseudonym, withheld

LETTERS = rf"(?:(?!{STAND_IN.pattern})[^\W\d_]|[\u0300-\u036f\u0900-\u0eff])+"
CODE = (
    r"(?<![^\W_])(?:0[xX][0-9a-fA-F]+|(?=[a-f-]*\d)[0-9a-f][0-9a-f-]{7,}|[A-Z]{2,4}[-_]?\d{3,})"
    r"(?![^\W_])"
)
"""A hexadecimal number, a hash, or an error's code such as SRVO-050."""
TOKEN = re.compile(
    rf"{STAND_IN.pattern}|(?P<code>{CODE})|(?<=n)['\u2019]t\b|(?<=\w)['\u2019](?:ll|ve)\b"
    rf"|(?P<letters>{LETTERS})"
)
HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
WITHIN_A_NAME = re.compile(r"[ _.'\u2019-]?|\. ")
KEY_AND_VALUE = re.compile(
    r"""(?P<key>[^\W\d][\w.-]*(?:\ (?:by|name|id))?)["']?\s*[:=]\s*
    (?:"(?P<a>[^"]*)"|'(?P<b>[^']*)'|\[(?P<c>[^]]*)]|(?P<d>[^\s,;{}"'[][^,;{}=:\n]*(?![^\s,;}]))
    )""",
    re.VERBOSE,
)
CLAUSE_BREAK = re.compile(r"[,;:(]\s*(?=\D)|\.\s+(?=[A-Z])|\n")
READING = re.compile(r"[1-9]\d{8}|\d+\.\d{4}")
LEADS_TO_A_NAME = {"by", "mr", "mrs", "dr", "hi", "hello", "thanks", "von", "par"}
NO_HALF_OF_A_NAME = ROBOT_WORDS | LEADS_TO_A_NAME | {"operator", "user", "ask", "call", "i"}
CREWS = {"shift", "crew", "team"}
EVERYDAY = (WordClass.COMMON, WordClass.SURNAME, WordClass.FORENAME)
MOST_WORDS_IN_NAME = 4
UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
UNSPACED_NAME_LENGTHS = range(2, 9)
HONORIFIC = re.compile("さん|くん|ちゃん|さま|[^異仕同模多]様|氏|先生|女士|师傅|님|씨")


class _Word(NamedTuple):
    text: str
    start: int
    end: int
    word_class: WordClass


@dataclass(frozen=True)
class TextFilter:
    """One method for each kind of text. All are deterministic, and leave stand-ins as they are."""

    secret: bytes
    trusted: frozenset[str] = frozenset()
    """Words that the profile vouches for, in lower case."""
    people: Mapping[str, str] = field(default_factory=dict)
    """For the pseudonym of each known name, or of a word of one, the stand-in to write."""
    _path_parts: dict[str, str] = field(default_factory=dict, init=False, repr=False, compare=False)
    """The names of folders and files that were filtered before. Many logs share each folder."""

    def knowing(self, names: Iterable[str]) -> "TextFilter":
        """A filter that also finds these people, though their names be common words."""
        whole: dict[str, str] = {}
        parts: dict[str, str] = {}
        for name in names:
            is_someone = not (is_nobody(name) or _is_job_title(name))
            if is_someone and (words := [word.text for word in self._words(name)]):
                whole[pseudonym(" ".join(words), self.secret)] = self.person(name)
                parts |= {self.person(word): withheld(word, self.secret) for word in words}
        return TextFilter(self.secret, self.trusted, {**parts, **self.people, **whole})

    def person(self, name: str) -> str:
        """For a value that is said to be a person. A placeholder such as `none` is nobody."""
        is_kept = is_nobody(name) or STAND_IN.fullmatch(name)
        return name if is_kept else pseudonym(name, self.secret)

    def hidden(self, text: str) -> str:
        """For a value of which nothing may be kept."""
        return text if is_nobody(text) or STAND_IN.fullmatch(text) else withheld(text, self.secret)

    def remark(self, text: str) -> str:
        """For what someone wrote freely. A sentence can be personal without any name in it."""
        return self.hidden(text) if is_prose(text) else self.tag(text)

    def tag(self, text: str) -> str:
        """For what someone typed in any case, such as a group: `rose_monday` may be Rose's."""
        return self._filtered(text, partial(self._names, any_case=True))

    def words(self, text: str) -> str:
        """For a text whose words are needed, such as a task: `green` stays in lower case."""
        return self._filtered(text, self._names)

    def state(self, text: str) -> str:
        """For what a machine says of itself: `Jam` stays, whatever its operator is called."""
        return self._filtered(text, partial(self._names, alone=False))

    def term(self, text: str) -> str:
        """For a class that the user chose, such as a cause. It may be in any language."""
        is_term = self._is_term(text)
        return self._filtered(text, self._names_in_term) if is_term else self.state(text)

    def kept(self, text: str) -> str:
        """For a text that the profile keeps. Only the people who are known go."""
        words = self._words(text) if self.people else []
        rare = (at for at, word in enumerate(words) if word.word_class not in EVERYDAY)
        known = {at for at in rare if self._is_known(words[at])}
        return self._without(text, words, known | self._known_in_full(text, words))

    def path(self, name: str) -> str:
        """For a log's name. Two logs never get the same."""
        parts = name.split("/")
        for part in parts:
            if part not in self._path_parts:
                self._path_parts[part] = self._path_part(part)
        return "/".join(self._path_parts[part] for part in parts)

    def file(self, name: str) -> str:
        """For a file that a message speaks of. Its ending says what it is, and so stays."""
        stem, dot, ending = name.rpartition(".")
        if dot and ending.lower() in FILE_ENDINGS and find_contact(name) is None:
            return f"{self.file(stem)}.{ending}"
        return self.path(name)

    def _path_part(self, text: str) -> str:
        if find_contact(text) is not None:
            return withheld(text, self.secret)
        words = self._words(text)
        runs = _name_runs(text, words, self._names(text, words, any_case=True))
        spans = [(run[0].start, run[-1].end) for run in runs]
        return _replaced(text, {span: withheld(text[slice(*span)], self.secret) for span in spans})

    def _filtered(self, text: str, names: Callable[[str, Sequence[_Word]], set[int]]) -> str:
        text = self._without_contact(self._without_private_values(text))
        words = self._words(text)
        return self._without(text, words, names(text, words))

    def _without(self, text: str, words: Sequence[_Word], names: set[int]) -> str:
        runs = _name_runs(text, words, names)
        stand_ins = {(run[0].start, run[-1].end): self._stand_in(text, run) for run in runs}
        return _replaced(text, stand_ins)

    def _without_private_values(self, text: str) -> str:
        """In JSON, YAML and `key=value`, the key may say what its value is."""
        changes, at = {}, 0
        while (":" in text or "=" in text) and (found := KEY_AND_VALUE.search(text, at)):
            group = found.lastgroup or ""
            value, at = found[group], found.start(group)
            # "Operator: door open" is a message, and "operator: sunny" a name.
            is_name = is_person(found["key"], value) and (group != "d" or not _is_phrase(value))
            if is_name or is_private(found["key"], value):
                changes[found.span(group)] = self.person(value) if is_name else self.hidden(value)
                at = found.end(group)
        return _replaced(text, changes)

    def _without_contact(self, text: str) -> str:
        """Withhold all from the clause with contact details on, as an address has no clear end.

        A bare number is as likely a code or a reading, and the words that lead to it stay.
        """
        if (at := find_contact(text)) is None:
            return text
        start = max((found.end() for found in CLAUSE_BREAK.finditer(text, 0, at + 1)), default=0)
        start = at if READING.match(text, at) else start
        return text[:start] + withheld(text[start:], self.secret)

    def _words(self, text: str) -> list[_Word]:
        words = []
        for found in TOKEN.finditer(text):
            letters, start = found["letters"], found.start()
            if found["code"] and (prefix := re.match("[A-Z]+", found["code"])):
                is_name = word_class_of(prefix[0].lower()) in (WordClass.NAME, WordClass.EITHER)
                letters = prefix[0] if is_name and len(prefix[0]) > 2 else None
            if not letters or letters.casefold() in self.trusted:
                continue
            is_negated = text[found.end() : found.end() + 2] in ("'t", "\u2019t")
            for part in HUMP.split(letters):
                is_plain = is_negated or part.casefold() in self.trusted
                word_class = WordClass.COMMON if is_plain else word_class_of(part.casefold())
                words.append(_Word(part, start, start + len(part), word_class))
                start += len(part)
        return words

    def _names(
        self, text: str, words: Sequence[_Word], *, alone: bool = True, any_case: bool = False
    ) -> set[int]:
        """The places of the words that may be a name.

        `alone` counts one common word that a known person is called, if it is written as a name.
        """
        found = self._known_in_full(text, words) | _two_word_names(text, words)
        for place, word in enumerate(words):
            is_amid = place and word.text.istitle() and words[place - 1].text.islower()
            may_be_known = alone and (any_case or len(words) == 1 or not word.text.islower())
            if (
                word.word_class not in EVERYDAY
                or (word.word_class is WordClass.FORENAME and (is_amid or word.text == text))
                or (word.word_class is not WordClass.COMMON and _is_introduced(words, place))
                or (may_be_known and self._is_known(word))
            ):
                found.add(place)
        return found

    def _names_in_term(self, text: str, words: Sequence[_Word]) -> set[int]:
        found = self._known_in_full(text, words) | _two_word_names(text, words, sure=True)
        for place, word in enumerate(words):
            is_rare = word.word_class not in EVERYDAY and len(words) > 1
            is_known = word.word_class is WordClass.UNKNOWN and self._is_known(word)
            is_pointed_at = is_rare and (is_known or _is_introduced(words, place))
            if word.word_class is WordClass.NAME or is_pointed_at or self._hides_a_name(word):
                found.add(place)
        for place, (left, right) in enumerate(pairwise(words)):
            is_rare = {left.word_class, right.word_class} <= {WordClass.UNKNOWN, WordClass.EITHER}
            if is_rare and text[left.end] == " " and text[left.start : right.end].istitle():
                found.update((place, place + 1) if _adjoin(text, left, right) else ())
        return found

    def _hides_a_name(self, word: _Word) -> bool:
        """Whether text in a script without spaces holds a known person or a form of address."""
        if not UNSPACED.search(word.text):
            return False
        starts = range(len(word.text) - 1 if self.people else 0)
        parts = (word.text[at : at + size] for at in starts for size in UNSPACED_NAME_LENGTHS)
        holds_person = any(self.person(part) in self.people for part in parts)
        return holds_person or bool(HONORIFIC.search(word.text))

    def _is_term(self, text: str) -> bool:
        """Whether a text is an identifier or not English, where unknown words are usual."""
        if len(text.split()) == 1:
            return True
        words = [
            word for word in self._words(text) if len(word.text) > 2 or not word.text.isascii()
        ]
        english = sum(word.word_class is WordClass.COMMON for word in words)
        unknown = [word for word in words if word.word_class is WordClass.UNKNOWN]
        is_capital = all(word.text.istitle() or word.text.isupper() for word in unknown)
        return len(unknown) > english and not (english and is_capital)

    def _is_known(self, word: _Word) -> bool:
        plain = word.text.casefold()
        may_be = self.people and len(plain) > 2 and plain not in ROBOT_WORDS
        return bool(may_be) and plain not in self.trusted and self.person(plain) in self.people

    def _known_in_full(self, text: str, words: Sequence[_Word]) -> set[int]:
        found: set[int] = set()
        for first in range(len(words) if self.people else 0):
            for stop in range(first + 2, min(first + MOST_WORDS_IN_NAME, len(words)) + 1):
                if self._person_in(text, words[first:stop]):
                    found.update(range(first, stop))
        return found

    def _person_in(self, text: str, run: Sequence[_Word]) -> str | None:
        spellings = " ".join(word.text for word in run), text[run[0].start : run[-1].end]
        known = (self.people.get(pseudonym(spelling, self.secret)) for spelling in spellings)
        return next(filter(None, known), None)

    def _stand_in(self, text: str, run: Sequence[_Word]) -> str:
        known = self._person_in(text, run) or ""
        is_person = known.startswith("person-")
        return known if is_person else withheld(text[run[0].start : run[-1].end], self.secret)


def _is_phrase(value: str) -> bool:
    first, *rest = value.split()
    if word_class_of(first.casefold()) is not WordClass.COMMON:
        return False
    is_robots = is_everyday(value) and value.split()[-1].casefold() in ROBOT_WORDS
    return is_robots or any(word.islower() for word in rest)


def _is_job_title(name: str) -> bool:
    """Whether a value names a job and not a person, as "remote operator" and "night shift" do."""
    has_job_word = any(says_person(word) or word.lower() in CREWS for word in name.split())
    return has_job_word and is_everyday(name)


def _is_introduced(words: Sequence[_Word], place: int) -> bool:
    """Whether a word such as "by" marks this one as a name: "by Green", not "by green light"."""
    is_set_off = words[place].word_class not in EVERYDAY or not words[place].text.islower()
    return bool(place and is_set_off) and words[place - 1].text.casefold() in LEADS_TO_A_NAME


def _adjoin(text: str, left: _Word, right: _Word) -> bool:
    return bool(WITHIN_A_NAME.fullmatch(text, left.end, right.start))


def _two_word_names(text: str, words: Sequence[_Word], *, sure: bool = False) -> set[int]:
    """Two words that make a name together: `will_brown`. With `sure`, not `chip_white`."""
    first_names = (WordClass.EITHER, WordClass.FORENAME)
    last_names = (WordClass.EITHER, WordClass.SURNAME)
    found: set[int] = set()
    for place, (left, right) in enumerate(pairwise(words)):
        is_sure = WordClass.EITHER in (left.word_class, right.word_class)
        is_pair = left.word_class in first_names and right.word_class in last_names
        if is_pair and (is_sure or not sure):
            found.update((place, place + 1) if _adjoin(text, left, right) else ())
    return found


def _name_runs(text: str, words: Sequence[_Word], names: set[int]) -> Iterator[list[_Word]]:
    """The words of each name, with its initial and any everyday word that completes it."""
    run: list[_Word] = []
    for place, word in enumerate(words if names else ()):
        if run and not _adjoin(text, run[-1], word):
            yield run
            run = []
        if place in names or _extends_a_name(text, words, names, place, follows=bool(run)):
            run.append(word)
        elif run:
            yield run
            run = []
    if run:
        yield run


def _extends_a_name(
    text: str, words: Sequence[_Word], names: set[int], place: int, *, follows: bool
) -> bool:
    """Whether a word beside a name is its initial or its other half.

    `follows` says that the word adjoins the one before it, which is part of a name.
    """
    word = words[place]
    precedes = place + 1 in names and _adjoin(text, word, words[place + 1])
    follows = follows and place - 1 in names
    if word.word_class is not WordClass.COMMON and (precedes or follows):
        return True
    if precedes and len(word.text) == 1 and text[word.end] in ".'\u2019":
        return True
    is_first_name = precedes and text[word.end] == " " and words[place + 1].text.istitle()
    is_last_name = follows and text[word.start - 1] == " "
    is_capital = word.text.istitle() and word.text.casefold() not in NO_HALF_OF_A_NAME
    return is_capital and (is_first_name or is_last_name)


def _replaced(text: str, changes: Mapping[tuple[int, int], str]) -> str:
    """The text with new text in some spans, which must be in order and not overlap."""
    pieces, at = [], 0
    for (start, end), new in changes.items():
        pieces += [text[at:start], new]
        at = end
    return "".join(pieces) + text[at:]


def words_in(texts: Iterable[str]) -> frozenset[str]:
    """The words of some texts, as `TextFilter.trusted` takes them."""
    return frozenset(word.casefold() for text in texts for word in re.findall(LETTERS, text))
