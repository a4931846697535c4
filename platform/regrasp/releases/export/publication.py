"""Who made a release and on what terms it is shared, and the documents that say so."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from regrasp.core.errors import UsageError
from regrasp.profile.dataset import DatasetSettings
from regrasp.profile.load import load_profile, parse_profile
from regrasp.releases.export.card import card
from regrasp.releases.export.citation import bibtex, cff
from regrasp.storage.home import ProfileFolder
from regrasp.storage.release import Release, versions
from regrasp.storage.stored import load_intact

SHARED_BY_SOURCES = ("title", "description", "license", "doi", "url")


class Publication(DatasetSettings):
    """What only people can say of a release. What nobody has said is None."""

    sources: dict[str, DatasetSettings] = {}  # noqa: RUF012
    """Of a merge: what each of its profiles says."""

    def overruled_by(self, **options: object) -> "Publication":
        """With the options that were given in the place of what the profile says."""
        given = {key: value for key, value in options.items() if value}
        try:
            return Publication.model_validate(self.model_dump() | given)
        except ValidationError as invalid:
            error = invalid.errors()[0]
            cause = error["msg"].removeprefix("Value error, ")
            raise UsageError(f'The {error["loc"][0]} "{error["input"]}": {cause}.') from None

    @property
    def gaps(self) -> list[str]:
        """A warning, if a reader could not tell whom to credit or what is allowed."""
        stated = {"author": self.authors, "licence": self.license}
        if not (missing := [key for key, value in stated.items() if not value]):
            return []
        if self.sources and missing == ["licence"]:
            return ["Its profiles state no licence in common, so the card lists that of each."]
        return [
            f"No {' and no '.join(missing)} is stated, and the card and the citation say so. "
            "Give `authors` and `license` under [dataset] in the profile."
        ]


def publication_path(folder: ProfileFolder, version: int) -> Path:
    """Where a release that came from another home keeps what its pack said."""
    return folder.releases / f"{version}.publication.json"


def publication_of(release: Release) -> Publication:
    """What the profiles say now, since a DOI is given after a release is made.

    A merge has the authors of all its sources, and of the rest what they agree on.
    """
    if (kept := publication_path(release.folder, release.manifest.version)).exists():
        return load_intact(kept, Publication)
    texts = release.tomls_of_logs
    sources = {name: _stated_by(release, name, text) for name, text in sorted(texts.items())}
    first, *others = sources.values()
    if not others:
        return Publication(**first.model_dump())
    agreed = {
        key: getattr(first, key)
        for key in SHARED_BY_SOURCES
        if all(getattr(other, key) == getattr(first, key) for other in others)
    }
    authors = {str(author): author for source in sources.values() for author in source.authors}
    return Publication(**agreed, authors=tuple(authors.values()), sources=sources)


def dataset_documents(
    release: Release,
    publication: Publication,
    usage: str,
    metadata: Mapping[str, Any] | None = None,
) -> dict[str, str]:
    """The text of the card and of the citations, by the names of their files.

    `usage` is a section of Markdown on how to open the folder. `metadata` joins the card's own.
    """
    return {
        "README.md": card(release, publication, usage, metadata or {}),
        "CITATION.cff": cff(release.manifest, publication),
        "CITATION.bib": bibtex(release.manifest, publication),
    }


def _stated_by(release: Release, name: str, text_then: str) -> DatasetSettings:
    folder = release.folder.home.folder(name)
    if folder.profile_file.exists():
        return load_profile(folder.profile_file).dataset
    for version in reversed(versions(folder)):
        if (kept := publication_path(folder, version)).exists():
            return DatasetSettings(**load_intact(kept, Publication).model_dump(exclude={"sources"}))
    return parse_profile(text_then, release.pin).dataset
