"""Tie a folder that `regrasp export` wrote to the model that the home registered."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from regrasp.audit.trace import ModelTrace, trace_model
from regrasp.audit.verification import Problem, Verification
from regrasp.audit.verify import verify
from regrasp.core.errors import RegraspError
from regrasp.ingest.source import LogSource
from regrasp.storage import record
from regrasp.storage.home import Home
from regrasp.storage.pack import REFERENCE
from regrasp_runtime.manifest import MANIFEST_FILE, ExportError, Manifest
from regrasp_runtime.runtime import SETTINGS_FILE

FORMAT, FILE = "model", "exported file"
CODE_AND_WEIGHTS = ("*.onnx", "*.npz", "regrasp_runtime/*.py")


def note_export(home: Home, folder: Path, manifest: Manifest) -> str | None:
    """The record then vouches for the manifest, and an erasure lists the folder.

    Someone who may only read the home can export too, and gets a warning.
    """
    identity = manifest.identity
    details = {
        "path": str(folder),
        "format": FORMAT,
        "erased": [],
        "model": identity.model,
        "manifest": manifest.sha256,
    }
    if not home.is_pack and os.access(home.path / "record", os.W_OK):
        record.append(home, "export", identity.release, details)
        return None
    return f"{home.path} is read-only, so `trace` and `verify` will not know this folder."


def export_meant(home: Home, subject: str) -> Path | None:
    """The exported folder that a user has named where a model could stand, if any."""
    folder, reference = Path(subject), REFERENCE.fullmatch(subject.strip())
    if reference and (home.path / "profiles" / reference["name"]).exists():
        return None
    has_runtime = (folder / "regrasp_runtime").is_dir()
    is_export = any((folder / name).is_file() for name in (SETTINGS_FILE, MANIFEST_FILE))
    return folder if has_runtime and is_export else None


def trace_export(home: Home, folder: Path) -> ModelTrace:
    """A folder that was changed is no longer that model, and is refused."""
    try:
        manifest = Manifest.read(folder)
        manifest.contents(folder)
    except ExportError as error:
        raise RegraspError(str(error)) from error
    if problem := _unrecorded(home, folder, manifest):
        raise RegraspError(f"{folder}: {problem.message}")
    return trace_model(home, manifest.identity.model)


def verify_export(
    home: Home,
    folder: Path,
    moved: Mapping[str, LogSource],
    logs: Sequence[Path] = (),
    head: str | None = None,
) -> Verification:
    """Check the files against the manifest, that against the record, and then the model."""
    try:
        manifest = Manifest.read(folder)
    except ExportError as error:
        problem = Problem(FILE, str(folder / MANIFEST_FILE), "altered", str(error))
        return Verification(str(folder), ok=False, problems=[problem])
    unrecorded = _unrecorded(home, folder, manifest)
    model = manifest.identity.model
    result = Verification(model) if unrecorded else verify(home, model, moved, logs, head)
    result.add("export entry", unrecorded)
    if unrecorded:
        result.not_checked.append("The model, its release and its logs were not checked.")
    added = {path for pattern in CODE_AND_WEIGHTS for path in folder.glob(pattern)}
    for name, sha256 in manifest.files.items():
        result.compare(FILE, folder / name, sha256)
        added.discard(folder / name)
    for path in sorted(added):
        result.add(FILE, Problem(FILE, str(path), "altered", "It was added after the export."))
    result.ok = not result.problems
    return result


def _unrecorded(home: Home, folder: Path, manifest: Manifest) -> Problem | None:
    identity = manifest.identity
    entries = record.entries(home, "export", identity.release)
    if any(entry.details.get("manifest") == manifest.sha256 for entry in entries):
        return None
    message = (
        f"It says that it is {identity.model}, of {identity.release} ({identity.digest}), "
        f"but the record in {home.path} has no such export. Either {MANIFEST_FILE} was changed, or "
        "another home wrote it: give that with --home."
    )
    return Problem("export entry", str(folder / MANIFEST_FILE), "altered", message)
