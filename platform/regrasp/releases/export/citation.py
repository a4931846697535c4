"""A release's citation, in BibTeX and in the Citation File Format 1.2."""

import re
import unicodedata
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import yaml

from regrasp.profile.dataset import LICENCES, URL, Author
from regrasp.storage.manifest import Manifest

if TYPE_CHECKING:
    from regrasp.releases.export.publication import Publication

NO_AUTHORS = "Authors not stated"
CFF_DOI = re.compile(r"10\.\d{4,9}(\.\d+)?/[A-Za-z0-9:/_;\-.()\[\]\\]+")
"""The format's schema allows fewer characters than a DOI may have."""
IN_TEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_"},
    "\\": r"{\textbackslash}",
    # BibTeX counts braces even after a backslash.
    "{": r"{\textbraceleft}",
    "}": r"{\textbraceright}",
    "~": r"{\textasciitilde}",
    "^": r"{\textasciicircum}",
    "<": r"{\textless}",
    ">": r"{\textgreater}",
    "|": r"{\textbar}",
}
SAFE_IN_A_URL = "%/:?#[]@!$&'*+,;=~"


def title_of(manifest: Manifest, stated: "Publication") -> str:
    return one_line(stated.title or manifest.name)


def one_line(text: str) -> str:
    return " ".join("".join(sign if sign.isprintable() else " " for sign in text).split())


def doi_url(doi: str) -> str:
    return f"https://doi.org/{quote(doi, safe='/:;')}"


def safe_url(url: str) -> str:
    """The same address, without a character that would end a field or a link."""
    return quote(url, safe=SAFE_IN_A_URL)


def as_yaml(content: dict[str, Any]) -> str:
    """Without the keys that have no value."""
    stated = {key: value for key, value in content.items() if value}
    text: str = yaml.safe_dump(stated, sort_keys=False, allow_unicode=True, width=100)
    return text


def bibtex(manifest: Manifest, stated: "Publication") -> str:
    """A `@misc`, since not every style knows `@dataset`."""
    missing = [] if stated.authors else [NO_AUTHORS]
    terms = f"Licence: {stated.license}" if stated.license else "Licence not stated"
    note = [f"Dataset, release {manifest.pin}, SHA-256 digest {manifest.digest}", *missing, terms]
    url = stated.url or (stated.doi and doi_url(stated.doi))
    fields = {
        "author": " and ".join(map(_bibtex_name, stated.authors)),
        "key": "" if stated.authors else _tex(manifest.name),
        "title": f"{{{_tex(title_of(manifest, stated))}}}",
        "year": str(manifest.created_at.year),
        "version": str(manifest.version),
        "doi": stated.doi and re.sub(r"[{}\\]", lambda sign: quote(sign[0]), stated.doi),
        "url": url and safe_url(url),
        "note": _tex(". ".join(note)),
    }
    plain = unicodedata.normalize("NFKD", manifest.name).encode("ascii", "ignore").decode()
    key = "_".join([*re.findall(r"[A-Za-z0-9]+", plain), manifest.digest[:8]])
    lines = (f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
    return f"@misc{{{key},\n{''.join(lines)}}}\n"


def cff(manifest: Manifest, stated: "Publication") -> str:
    """The format wants an author, and takes a licence only as an SPDX identifier or a URL."""
    licence, doi = stated.license or "", stated.doi or ""
    is_spdx, is_url = licence in LICENCES, bool(URL.fullmatch(licence))
    message = "If you use this dataset, please cite it as below."
    if not (is_spdx or is_url):
        message += f" Licence: {one_line(licence)}" if licence else " Its licence is not stated."
    digest = f"The digest of the regrasp release {manifest.pin}"
    identifiers = [{"type": "other", "value": f"sha256:{manifest.digest}", "description": digest}]
    if doi and not CFF_DOI.fullmatch(doi):
        identifiers.append({"type": "url", "value": doi_url(doi)})
    is_on_the_web = URL.fullmatch(stated.url or "")
    if stated.url and not is_on_the_web:
        identifiers.append({"type": "other", "value": stated.url})
    return as_yaml(
        {
            "cff-version": "1.2.0",
            "message": message,
            "type": "dataset",
            "title": title_of(manifest, stated),
            "abstract": stated.description,
            "authors": [*map(_cff_author, dict.fromkeys(stated.authors))] or [{"name": NO_AUTHORS}],
            "version": manifest.pin,
            "date-released": manifest.created_at.date().isoformat(),
            "doi": CFF_DOI.fullmatch(doi) and doi,
            "url": is_on_the_web and stated.url,
            "license": is_spdx and licence,
            "license-url": is_url and licence,
            "identifiers": identifiers,
        }
    )


def _tex(text: str) -> str:
    return one_line(text).translate(str.maketrans(IN_TEX))


def _bibtex_name(author: Author) -> str:
    """Braces keep BibTeX from taking a name apart."""
    if author.organisation:
        return f"{{{_tex(author.organisation)}}}"
    names = author.family_names, author.given_names and author.name_suffix, author.given_names
    parts = [_tex(name) for name in names if name]
    is_ambiguous = re.compile(r"(?i),|\band\b" if parts[1:] else r"[,\s]").search
    return ", ".join(f"{{{part}}}" if is_ambiguous(part) else part for part in parts)


def _cff_author(author: Author) -> dict[str, str]:
    stated = author.model_dump(exclude_none=True)
    if author.organisation:
        of_entities = {
            str(key): value for key, value in stated.items() if key in ("orcid", "email")
        }
        return {"name": author.organisation, **of_entities}
    return {key.replace("_", "-"): value for key, value in stated.items()}
