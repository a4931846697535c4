"""Export a release through a draft folder, so that an export that fails leaves nothing behind."""

import json
import shutil
from pathlib import Path

from regrasp.align.examples import Clock
from regrasp.core.errors import UsageError
from regrasp.releases.export.croissant import describe
from regrasp.releases.export.extension import EXPORT_FORMATS
from regrasp.storage import record, stored
from regrasp.storage.release import Release


def export_release(
    release: Release, out: Path, layout: str, clock: Clock, licence: str | None
) -> None:
    """The record notes where it went, since an erasure cannot reach it."""
    export_format = EXPORT_FORMATS.get(layout)
    out, home = out.resolve(), release.folder.home
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise UsageError(f"{out}: already holds something. Give a new or empty folder.")
    if out.is_relative_to(home.path):
        raise UsageError(f"{out}: is inside the home, which regrasp manages. Give another folder.")
    draft = stored.draft_path(out.parent)
    try:
        draft.mkdir(parents=True)
        tables = export_format.write(release, draft, clock)
        metadata = describe(release, draft, tables, clock, licence)
        (draft / "croissant.json").write_text(json.dumps(metadata, indent=2), "utf-8")
        details = {"path": str(out), "format": layout, "erased": sorted(release.manifest.erased)}
        record.append(home, "export", release.pin, details)
        out.mkdir(exist_ok=True)
        for made in list(draft.iterdir()):
            shutil.move(made, out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
