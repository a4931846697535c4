"""Write an export aside, so that one that fails leaves nothing."""

import json
import shutil
from pathlib import Path

from regrasp.core.errors import UsageError
from regrasp.releases.examples import Clock
from regrasp.releases.export.coco import write_coco
from regrasp.releases.export.croissant import describe
from regrasp.releases.export.lerobot import write_lerobot
from regrasp.releases.export.parquet import write_parquet
from regrasp.storage import record, stored
from regrasp.storage.release import Release

WRITERS = {"parquet": write_parquet, "lerobot": write_lerobot, "coco": write_coco}


def export_release(
    release: Release, out: Path, layout: str, clock: Clock, licence: str | None
) -> None:
    """The record notes where it went, since an erasure cannot reach it."""
    out, home = out.resolve(), release.folder.home
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise UsageError(f"{out}: already holds something. Give a new or empty folder.")
    if out.is_relative_to(home.path):
        raise UsageError(f"{out}: is inside the home, which regrasp manages. Give another folder.")
    draft = stored.draft_path(out.parent)
    try:
        draft.mkdir(parents=True)
        tables = WRITERS[layout](release, draft, clock)
        metadata = describe(release, draft, tables, clock, licence)
        (draft / "croissant.json").write_text(json.dumps(metadata, indent=2), "utf-8")
        details = {"path": str(out), "format": layout, "erased": sorted(release.manifest.erased)}
        record.append(home, "export", release.pin, details)
        out.mkdir(exist_ok=True)
        for made in list(draft.iterdir()):
            shutil.move(made, out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
