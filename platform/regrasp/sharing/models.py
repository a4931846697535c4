"""The model in a pack: load it in place, or register it in a home without running any of it."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from shutil import copytree
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from regrasp.audit.trace import ModelTrace, trace_pack
from regrasp.audit.verification import Verification
from regrasp.audit.verify_pack import require_verified, verify_all_but_data
from regrasp.core.progress import activity
from regrasp.profile.model import ModelSettings
from regrasp.registry.history import history_of, recorded_screening
from regrasp.registry.lookup import held_models
from regrasp.registry.model_files import DESCRIPTION_PATH, WEIGHTS_FOLDER
from regrasp.registry.provenance import Registered
from regrasp.registry.registration import enter_model, mirror_models, provenance_of
from regrasp.storage import record
from regrasp.storage.checksums import read_listing
from regrasp.storage.excerpt import UNPACK
from regrasp.storage.pack import MODEL_FOLDER, SUMS_FILE, Pack
from regrasp.storage.release import Release
from regrasp.storage.stored import content_key, copy_whole

if TYPE_CHECKING:
    from regrasp.models.model import Model
    from regrasp.registry.client import Registry


def load_model(pack: Pack) -> "Model":
    from regrasp.models.model import Model

    verify_all_but_data(pack, checked := Verification(str(pack.path)))
    require_verified(pack, checked)
    for caution in _cautions(trace_pack(pack)):
        warnings.warn(caution, stacklevel=3)
    with _fetched(pack) as folder:
        return Model.load(folder / WEIGHTS_FOLDER)


def adopt_model(pack: Pack, release: Release) -> tuple[str, list[str]]:
    """Its name in the release's home, and what its new owner should know. It brings no approval."""
    trace = trace_pack(pack)
    packed, folder = trace.registered, release.folder
    key = content_key(UNPACK, packed.training_key, packed.run_id)
    held = (model for model in held_models(folder) if model.release == release.pin)
    same = (model for model in held if key == model.training_key or packed.run_id == model.run_id)
    if not (model := next(same, None)):
        with activity("Registering the model"), _fetched(pack) as files:
            model = enter_model(folder, key, partial(_register, release, packed, key, files))
        origin = {"model": packed.reference, "head": record.head(pack.home)}
        record.append(folder.home, UNPACK, model.reference, origin)
    mirror_models(release)
    notes = _cautions(trace)
    if model.reference not in history_of(folder).approvals:
        notes.append(
            f"No gate or approval travels with a model. See `regrasp approve {model.reference}`."
        )
    if model.source:
        notes.append(
            f"{model.reference} runs the sender's code, {model.source}, when it is loaded."
        )
    return model.reference, notes


def _cautions(trace: ModelTrace) -> list[str]:
    """What the home that packed a model knew against it."""
    history = history_of(trace.release.folder)
    screening = recorded_screening(history, trace.model)
    faults = {
        "was rolled back": history.rejection(trace.model),
        "failed its gates": screening and screening.failed,
        "was made with data that is now erased": trace.release.manifest.erased,
    }
    return [f"In its own home, {trace.model} {fault}." for fault in faults if faults[fault]]


def _register(
    release: Release, packed: Registered, key: str, files: Path, registry: "Registry", above: int
) -> Registered:
    stated = json.loads((files / DESCRIPTION_PATH).read_bytes())["profile"]["model"]
    provenance = replace(
        provenance_of(release, ModelSettings.model_validate(stated), key),
        code_version=packed.code_version,
        software=packed.software,
        source=packed.source,
        source_sha256=packed.source_sha256,
        packages=packed.packages,
    )
    write = partial(copytree, files, dirs_exist_ok=True)
    return registry.register(release.folder.name, write, provenance, above=above)


@contextmanager
def _fetched(pack: Pack) -> Iterator[Path]:
    """A local copy of the model's files, each of which has the hash that was verified."""
    listed = read_listing(pack.path / SUMS_FILE)
    with TemporaryDirectory() as scratch:
        for name, path in pack.files().items():
            if name.startswith(f"{MODEL_FOLDER}/"):
                copy_whole(path, Path(scratch, name), listed[name])
        yield Path(scratch, MODEL_FOLDER)
