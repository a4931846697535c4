"""Where export formats are registered, and the export that runs one."""

import json
import shutil
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from regrasp.align.examples import Clock
from regrasp.core.errors import UsageError
from regrasp.core.records import Split
from regrasp.engine.extensions import ExtensionPoint
from regrasp.releases.export.card import text
from regrasp.releases.export.croissant import describe
from regrasp.releases.export.publication import Publication, dataset_documents
from regrasp.storage import record, stored
from regrasp.storage.release import Release


@dataclass(frozen=True)
class ExportFormat:
    """A layout of files that `regrasp dataset export --format` can write."""

    name: str
    """In lower case."""
    write: Callable[[Release, Path, Clock], dict[str, str]]
    """Fills an empty folder, and returns the pattern of each Parquet table's files by its name.

    What it leaves out or changes it says with `warnings.warn`, and the command shows that.
    """
    write_with_held_out: Callable[[Release, Path, Clock], dict[str, str]] | None = None
    """The same with all splits in one dataset, if `write` makes one of each."""
    usage: str = ""
    """Markdown for the dataset card, on how to load the folder."""


EXPORT_FORMATS = ExtensionPoint("exports", ExportFormat)


def export_release(
    release: Release,
    out: Path,
    layout: str,
    clock: Clock,
    stated: Publication,
    *,
    with_held_out: bool = False,
) -> list[str]:
    """Returns the format's notes. The record says where it went, as an erasure cannot reach it."""
    export_format = EXPORT_FORMATS.get(layout)
    write = export_format.write_with_held_out if with_held_out else export_format.write
    if write is None:
        raise UsageError(f"{layout} has every split as it is. Leave out --with-held-out.")
    out, home = out.resolve(), release.folder.home
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise UsageError(f"{out}: already holds something. Give a new or empty folder.")
    if out.is_relative_to(home.path):
        raise UsageError(f"{out}: is inside the home, which regrasp manages. Give another folder.")
    draft = stored.draft_path(out.parent)
    try:
        draft.mkdir(parents=True)
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as said:
            tables = write(release, draft, clock)
        notes = list(dict.fromkeys(str(warning.message) for warning in said))
        usage = _usage(export_format, tables, clock, notes)
        for name, document in dataset_documents(release, stated, usage, _for_hub(tables)).items():
            if (draft / name).exists():
                notes.append(f"The format wrote a {name} of its own, so regrasp's is left out.")
            else:
                (draft / name).write_text(document, "utf-8")
        metadata = describe(release, draft, tables, clock, stated)
        (draft / "croissant.json").write_text(json.dumps(metadata, indent=2), "utf-8")
        details = {"path": str(out), "format": layout, "erased": sorted(release.manifest.erased)}
        if not home.is_pack:
            record.append(home, "export", release.pin, details)
        out.mkdir(exist_ok=True)
        for made in list(draft.iterdir()):
            shutil.move(made, out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return [*notes, *stated.gaps]


def _usage(layout: ExportFormat, tables: dict[str, str], clock: Clock, notes: list[str]) -> str:
    files = "\n".join(f"- {text(name)}: {text(pattern)}" for name, pattern in tables.items())
    about = f"Times are on the {clock} clock. `croissant.json` lists every file. The tables are:"
    blocks = ["## Use", layout.usage, about, files, *map(text, notes)]
    return "\n\n".join(filter(None, blocks))


def _for_hub(tables: dict[str, str]) -> dict[str, object]:
    """The tables differ in their columns, so the Hub's viewer must be told which go together."""
    configs = defaultdict(list)
    for name, pattern in tables.items():
        first = name.removesuffix("frames").rstrip("_") or "train"
        config, split = ("default", first) if first in get_args(Split) else (name, "train")
        configs[config].append({"split": split, "path": pattern})
    listed = [{"config_name": name, "data_files": files} for name, files in configs.items()]
    return {"configs": listed}
