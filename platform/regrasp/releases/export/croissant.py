"""Croissant 1.0 metadata for an exported folder."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq

from regrasp.align.examples import Clock
from regrasp.core.spelling import distinct_names
from regrasp.profile.dataset import Author
from regrasp.releases.export.citation import bibtex, doi_url
from regrasp.releases.export.publication import Publication
from regrasp.storage.release import Release
from regrasp.storage.stored import file_sha256

PARQUET = "application/x-parquet"
TERMS = (
    "citeAs column equivalentProperty extract field fileObject fileProperty fileSet format "
    "includes isLiveDataset jsonPath key md5 parentField path recordSet references regex repeated "
    "replace samplingRate separator source subField transform"
)
CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: f"cr:{term}" for term in TERMS.split()},
}
DATA_TYPES = {
    "sc:Integer": pa.types.is_integer,
    "sc:Float": pa.types.is_floating,
    "sc:Boolean": pa.types.is_boolean,
    "sc:Text": pa.types.is_string,
}
MEDIA_TYPES = {
    ".mp4": "video/mp4",
    ".jpg": "image/jpeg",
    ".png": "image/png",
    ".md": "text/markdown",
    ".bib": "application/x-bibtex",
    ".cff": "application/yaml",
    ".json": "application/json",
    ".parquet": PARQUET,
}
OTHER_MEDIA_TYPE = "application/octet-stream"


def describe(
    release: Release, folder: Path, tables: Mapping[str, str], clock: Clock, stated: Publication
) -> dict[str, Any]:
    """A record set for each table, given the pattern of its files."""
    manifest = release.manifest
    description = (
        f"{manifest.episodes} robot episodes with {len(manifest.channels)} channels at "
        f"{release.profile.align.rate_hz:g} Hz, and their labels. Exported from the regrasp "
        f"release {release.pin}. Times are in nanoseconds, all on the {clock} clock."
    )
    if manifest.erased:
        description += f" Logs erased since the release was made: {len(manifest.erased)}."
    files = [_files(folder, name, pattern) for name, pattern in tables.items()]
    record_sets = [_record_set(folder, name, pattern) for name, pattern in tables.items()]
    files += [_files(folder, name, pattern) for name, pattern in _other_files(folder, tables)]
    doi = stated.doi and doi_url(stated.doi)
    metadata = {
        "@context": CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": manifest.name,
        "description": " ".join(filter(None, [description, stated.description])),
        "alternateName": stated.title,
        "version": f"{manifest.version}.0.0",
        "identifier": f"sha256:{manifest.digest}",
        "sameAs": doi,
        "datePublished": manifest.created_at.date().isoformat(),
        "citeAs": bibtex(manifest, stated),
        "url": stated.url or doi or f"urn:sha256:{manifest.digest}",
        "creator": list(map(_creator, stated.authors)),
        "license": stated.license,
        "distribution": files,
        "recordSet": record_sets,
    }
    return {key: value for key, value in metadata.items() if value}


def _creator(author: Author) -> dict[str, str]:
    kind = "sc:Organization" if author.organisation else "sc:Person"
    creator = {"@type": kind, "name": str(author), "url": author.orcid, "email": author.email}
    return {key: value for key, value in creator.items() if value}


def _other_files(folder: Path, tables: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """A name and a pattern for what is no table: JSON files one by one, and the rest in sets."""
    listed = {path for pattern in tables.values() for path in folder.glob(pattern)}
    others = sorted(path for path in folder.rglob("*") if path.is_file() and path not in listed)
    patterns = dict.fromkeys(_pattern_of(path.relative_to(folder)) for path in others)
    names = [re.sub(r"\W", "-", re.split(r"/\*|\.\w+$", pattern)[0]) for pattern in patterns]
    return zip(distinct_names([*tables, *names])[len(tables) :], patterns, strict=True)


def _pattern_of(path: Path) -> str:
    if path.suffix == ".json" or len(path.parts) == 1:
        return path.as_posix()
    return path.parts[0] + "/*" * (len(path.parts) - 1) + path.suffix


def _files(folder: Path, name: str, pattern: str) -> dict[str, str]:
    media_type = MEDIA_TYPES.get(Path(pattern).suffix, OTHER_MEDIA_TYPE)
    common = {"@id": f"{name}-files", "name": f"{name}-files", "encodingFormat": media_type}
    if "*" in pattern:
        return {"@type": "cr:FileSet", **common, "includes": pattern}
    sha256 = file_sha256(folder / pattern)
    return {"@type": "cr:FileObject", **common, "contentUrl": pattern, "sha256": sha256}


def _record_set(folder: Path, name: str, pattern: str) -> dict[str, Any]:
    files = {"fileSet" if "*" in pattern else "fileObject": {"@id": f"{name}-files"}}
    fields = []
    for column in pq.read_schema(next(folder.glob(pattern))):
        is_list = pa.types.is_fixed_size_list(column.type)
        kind = column.type.value_type if is_list else column.type
        if pa.types.is_nested(kind):
            # Croissant 1.0 has no type for an array of several sides, or an embedded file.
            continue
        field = {"@type": "cr:Field", "@id": f"{name}/{quote(column.name, safe='')}"}
        data_type = next(data_type for data_type, fits in DATA_TYPES.items() if fits(kind))
        field |= {"name": column.name, "dataType": data_type}
        source = {**files, "extract": {"column": column.name}}
        fields.append({**field, **({"repeated": True} if is_list else {}), "source": source})
    return {"@type": "cr:RecordSet", "@id": name, "name": name, "field": fields}
