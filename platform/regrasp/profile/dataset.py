"""The `[dataset]` section, and the ways in which people write authors, licences and DOIs."""

import re
from functools import partial
from typing import Any, Self
from urllib.parse import unquote

from pydantic import field_validator, model_validator

from regrasp.profile.section import Section

DOI = re.compile(r"10\.\d{4,9}(\.\d+)?/[!-~]+")
BEFORE_A_DOI = re.compile(r"(?i)^((https?://)?(dx\.|www\.)?doi\.org/|doi:?\s*)")
URL = re.compile(r"(https?|s?ftp)://[^\s<>]+")
ORCID = re.compile(r"(?:(?:https?://)?orcid\.org/)?((?:\d{4}-){3}\d{3}[\dX])/?")
EMAIL = re.compile(r"[^\s<>]+@[^\s<>]+\.[^\s<>]{2,}")
OF_AN_ORGANISATION = re.compile(
    r"(?i)[\d&@]|^the\b|\b(univ\w*|institut\w*|lab|labs|laborato\w+|robotics|automation|research|"
    r"team|group|project|consortium|collaboration|contributors|foundation|cent(er|re)|college|"
    r"school|department|academy|agency|company|corp\w*|systems|technolog\w+|industries|dynamics|"
    r"intelligence|engineering|inc|ltd|llc|plc|gmbh|of|for)\b|"
    r"(?-i:\b(AG|SA|SE|AB|BV|KG|AI|ETH|MIT|TU)\b)"
)
NAME_SUFFIX = re.compile(r",?\s+(Jr\.?|Sr\.?|II|III)(?=,|$)")
INITIALS = re.compile(r"[A-Z]|([A-Z]\.-?)+")
AND_OTHERS = re.compile(r"(?i)\bet\.? al\b")

_LICENCES = (
    "CC0-1.0 CC-BY-3.0 CC-BY-4.0 CC-BY-SA-3.0 CC-BY-SA-4.0 CC-BY-NC-3.0 CC-BY-NC-4.0 CC-BY-ND-4.0 "
    "CC-BY-NC-SA-3.0 CC-BY-NC-SA-4.0 CC-BY-NC-ND-3.0 CC-BY-NC-ND-4.0 CDLA-Permissive-1.0 "
    "CDLA-Sharing-1.0 ODbL-1.0 ODC-By-1.0 PDDL-1.0 etalab-2.0 MIT Apache-2.0 BSD-2-Clause "
    "BSD-3-Clause MPL-2.0 GPL-2.0 GPL-3.0 LGPL-2.1 LGPL-3.0 AGPL-3.0 EUPL-1.2 Unlicense "
)
LICENCES = _LICENCES.split()
"""The SPDX identifiers that both the Citation File Format and the Hugging Face Hub know."""


class Author(Section):
    """A person or an organisation. Text will do: `"Given Family"`, or `"Acme Ltd"`."""

    name: str | None = None
    """In place of the next three. An organisation is known by its words, or by `{braces}`."""
    given_names: str | None = None
    """Of a person."""
    family_names: str | None = None
    """Of a person."""
    organisation: str | None = None
    """The name of an organisation, which is never taken apart."""
    name_suffix: str | None = None
    """Such as `"Jr."`."""
    affiliation: str | None = None
    """Where a person works."""
    orcid: str | None = None
    """With or without its URL."""
    email: str | None = None
    """Also written after the name, as in `"Given Family <name@example.org>"`."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, typed: Any) -> Any:
        if isinstance(typed, str):
            typed = {"name": typed}
        if not isinstance(typed, dict):
            return typed
        stated = _respelled(typed, {"organization": "organisation"})
        if not isinstance(name := stated.get("name"), str):
            return stated
        is_person = bool(stated.get("orcid") or stated.get("affiliation"))
        return _parts_of(name, is_person=is_person) | stated | {"name": None}

    @field_validator("orcid")
    @classmethod
    def _as_url(cls, typed: str | None) -> str | None:
        if typed and not (found := ORCID.fullmatch(typed)):
            raise ValueError('should be an ORCID iD such as "0000-0002-1825-0097"')
        return f"https://orcid.org/{found[1]}" if typed and found else None

    @field_validator("email")
    @classmethod
    def _is_address(cls, typed: str | None) -> str | None:
        if typed and not EMAIL.fullmatch(typed):
            raise ValueError("should be an email address")
        return typed

    @model_validator(mode="after")
    def _has_one_name(self) -> Self:
        if bool(self.organisation) == bool(self.family_names):
            raise ValueError("give an author one of name, family_names and organisation")
        if "," in (self.given_names or "") or AND_OTHERS.search(str(self)):
            raise ValueError('should name one person. List each, as in ["Family, G.", "Other, N."]')
        return self

    def __str__(self) -> str:
        parts = self.given_names, self.family_names, self.name_suffix
        return self.organisation or " ".join(filter(None, parts))


class DatasetSettings(Section):
    """What the card and the citation of an export or a pack say. It changes no release."""

    title: str | None = None
    """Left out, the release's name."""
    description: str | None = None
    """Plain text, in which an empty line begins a paragraph."""
    authors: tuple[Author, ...] = ()
    license: str | None = None
    """An SPDX identifier such as `"CC-BY-4.0"`, a URL, or your own terms."""
    doi: str | None = None
    """With or without its URL."""
    url: str | None = None
    """Where the data is published."""

    @model_validator(mode="before")
    @classmethod
    def _in_either_spelling(cls, typed: Any) -> Any:
        return _respelled(typed, {"licence": "license"}) if isinstance(typed, dict) else typed

    @field_validator("authors", mode="before")
    @classmethod
    def _one_by_one(cls, typed: Any) -> Any:
        if not isinstance(typed, list | tuple):
            return typed
        names_in = partial(_names_in, is_one_of_several=len(typed) > 1)
        return [one for item in typed for one in (names_in(item) if type(item) is str else [item])]

    @field_validator("license")
    @classmethod
    def _as_spdx(cls, typed: str | None) -> str | None:
        known = (name for name in LICENCES if _licence_key(name) == _licence_key(typed or ""))
        return next(known, typed)

    @field_validator("doi")
    @classmethod
    def _without_url(cls, typed: str | None) -> str | None:
        doi = BEFORE_A_DOI.sub("", unquote(typed or ""))
        if typed and not DOI.fullmatch(doi):
            raise ValueError('should be a DOI such as "10.5281/zenodo.1234"')
        return doi or None

    @field_validator("url")
    @classmethod
    def _with_scheme(cls, typed: str | None) -> str | None:
        if typed and re.match(r"[\w-]+(\.[\w-]+)+(/|$)", typed):
            typed = f"https://{typed}"
        if typed and not re.fullmatch(r"[A-Za-z][\w+.-]*:[^\s<>]+", typed):
            raise ValueError('should be a URL such as "https://example.org/data"')
        return typed


def _respelled(table: dict[str, Any], spellings: dict[str, str]) -> dict[str, Any]:
    """With text trimmed, and empty text as nothing. A key that is there twice stays as typed."""
    free = {typed: key for typed, key in spellings.items() if key not in table}
    return {
        free.get(key, key): value.strip() or None if isinstance(value, str) else value
        for key, value in table.items()
    }


def _licence_key(name: str) -> str:
    """The same for `CC BY 4.0`, `cc-by-4.0` and the address of its deed."""
    name = re.sub(r"^https?://creativecommons\.org/licenses/", "cc", name.lower())
    return re.sub(r"\b(the|licen[cs]e|version|international)\b|\.0\b|[\W_]", "", name)


def _names_in(text: str, *, is_one_of_several: bool) -> list[str]:
    """Several authors in one text, parted by semicolons, lines, `and`, or as whole names by commas.

    Where something else parts the authors, a single comma is that of `Family Name, Given Name`.
    """
    names = []
    parts = list(filter(None, map(str.strip, re.split(r",?[;\n](?![^{(]*[})])", text))))
    for part in parts:
        pieces = re.split(r",?\s+(?:and|&)\s+(?![^{(]*[})])", part)
        are_people = all("family_names" in _parts_of(piece) for piece in pieces)
        for piece in pieces if are_people else [part]:
            listed = re.split(r",\s*(?![^{(]*[})])", piece)
            is_one_name = (is_one_of_several or parts[1:]) and len(listed) == 2 and not pieces[1:]
            is_list = not is_one_name and all(_is_whole_name(name) for name in listed)
            names += listed if is_list else [piece]
    return names


def _is_whole_name(text: str) -> bool:
    """`van Family` and `J. R.` are halves of one."""
    given = _parts_of(text).get("given_names")
    return bool(given) and not text.endswith(".")


def _parts_of(text: str, *, is_person: bool = False) -> dict[str, str]:
    """The fields of an author that is written as text."""
    parts = {}
    text = " ".join(text.split())
    if email := re.search(rf",?\s+[<(]?({EMAIL.pattern}?)[>)]?(?=\s|$)", text):
        parts["email"], text = email[1], text.replace(email[0], "")
    if orcid := re.search(rf"\s*[(\[]?{ORCID.pattern}[)\]]?", text):
        parts["orcid"], text, is_person = orcid[1], text.replace(orcid[0], ""), True
    if text.startswith("{") and text.endswith("}"):
        return parts | {"organisation": text[1:-1].strip()}
    name, place = text, {}
    if within := re.fullmatch(r"(.+?) \((.+)\)", text):
        name, place = within[1], {"affiliation": within[2]}
    words = name.replace(",", " ").split()
    is_plain = len(words) > 1 and not OF_AN_ORGANISATION.search(name)
    if not (words and (is_person or is_plain)):
        return parts | {"organisation": text}
    return parts | place | _of_a_person(name)


def _of_a_person(name: str) -> dict[str, str]:
    """Without a comma, the family name begins at a particle such as `van`, or is the last word.

    Initials that come last are no family name.
    """
    parts = {}
    if suffix := NAME_SUFFIX.search(name):
        parts["name_suffix"], name = suffix[1], name.replace(suffix[0], "")
    family, comma, given = name.partition(",")
    if not comma:
        words = name.split()
        particles = (place for place, word in enumerate(words) if word.islower())
        first = len(words) - 1 if name.islower() else next(particles, len(words) - 1)
        given, family = " ".join(words[:first]), " ".join(words[first:])
        if given and INITIALS.fullmatch(family):
            given, family = family, given
    named = {"given_names": given.strip(), "family_names": family.strip()}
    return parts | {key: value for key, value in named.items() if value}
