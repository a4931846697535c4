"""A model as ONNX with its preprocessing, beside the source of the runtime that feeds it."""

import json
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path

from regrasp.align.grid import grid_steps
from regrasp.core.errors import UsageError
from regrasp.core.progress import activity
from regrasp.core.series import to_ns
from regrasp.core.signals import ROUNDING_NS
from regrasp.models.input_requirements import USUAL_SHARE
from regrasp.models.model import Model
from regrasp.profile.shareable import shareable
from regrasp.storage.stored import write_whole
from regrasp_runtime.alarms import UNKNOWN
from regrasp_runtime.camera_channels import COMPONENTS_FILE, pack_components
from regrasp_runtime.graphs import BACKBONE_GRAPH, DRIVERS_GRAPH, MOTION_GRAPH, STEP_GRAPH
from regrasp_runtime.manifest import MANIFEST_FILE, PROFILE_FILE, Identity, Manifest
from regrasp_runtime.runtime import FORMAT, SETTINGS_FILE
from regrasp_runtime.situation import SITUATION_GRAPH

PACKAGE = "regrasp_runtime"
MODEL_FILES = (
    *(STEP_GRAPH, DRIVERS_GRAPH, MOTION_GRAPH, SITUATION_GRAPH),
    *(BACKBONE_GRAPH, COMPONENTS_FILE),
)
SECTIONS_ON_THE_ROBOT = {
    "logs",
    "streams",
    "episodes",
    "privacy",
    "labels",
    "rules",
    "spatial",
    "safety",
}
UNKNOWN_GAP_S, FEWEST_UNKNOWN_GAP_STEPS = 2, 5
"""For a model that has no record of the gaps in any of its streams."""


def write_export(model: Model, folder: Path, identity: Identity) -> Manifest:
    """Write all that a robot needs into a folder that is new, empty or an earlier export."""
    if folder.exists() and any(folder.iterdir()) and not (folder / PACKAGE).is_dir():
        raise UsageError(f"{folder} holds other files. Give a new or empty folder.")
    with activity("Converting the model to ONNX"):
        contents = export_files(model) | {PROFILE_FILE: _profile_for_the_robot(model)}
    modules = (module for module in files(PACKAGE).iterdir() if module.name.endswith(".py"))
    contents |= {f"{PACKAGE}/{module.name}": module.read_bytes() for module in modules}
    manifest = Manifest.of(identity, contents)
    (folder / PACKAGE).mkdir(parents=True, exist_ok=True)
    # The manifest comes first, so that no robot loads an export that was cut short.
    write_whole(folder / MANIFEST_FILE, manifest.to_bytes())
    for stale in [*(folder / name for name in MODEL_FILES), *(folder / PACKAGE).glob("*.py")]:
        stale.unlink(missing_ok=True)
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return manifest


def export_files(model: Model) -> dict[str, bytes]:
    """The graphs and the settings, by file name."""
    graphs = model.detector.graphs(len(model.inputs.sources))
    card, recoveries = model.card, model.recoveries
    step_ns, silent_steps = grid_steps(model.profile)
    settings = {
        "format": FORMAT,
        "channels": model.channels,
        "cameras": model.cameras,
        "backbone": card.backbone.model_dump() if card.backbone else None,
        "as_stored": model.profile.logs.as_stored,
        "commands": [model.channels.index(name) for name in model.commands],
        "causes": model.causes,
        "recoveries": recoveries.names,
        "merits": recoveries.merits(model.causes),
        "first_choices": {cause: recoveries.choose(cause) for cause in (*model.causes, UNKNOWN)},
        "situation_windows": model.situations.windows if model.situations else None,
        "threshold": card.threshold.score,
        "rate_hz": card.rate_hz,
        "step_ns": step_ns,
        "rounding_ns": ROUNDING_NS,
        "silent_steps": silent_steps,
        "longest_gaps_ns": _longest_gaps_ns(model),
        "context_s": card.context_s,
        "deliberation_steps": max(1, round(card.deliberation_s * card.rate_hz)),
        "alarm_timing": asdict(model.alarm_timing),
        "inputs": asdict(model.inputs),
        "blend": asdict(model.blend),
        "envelope": asdict(model.envelope) if model.envelope else None,
        "graphs": {"delays": graphs.delays, "window": graphs.window},
    }
    contents = graphs.files | {SETTINGS_FILE: json.dumps(settings, indent=1).encode()}
    if model.situations:
        contents[SITUATION_GRAPH] = model.situations.graph
    if model.vision:
        contents[BACKBONE_GRAPH] = model.vision.backbone().onnx()
        contents[COMPONENTS_FILE] = pack_components(model.vision.encoder.components)
    return contents


def _longest_gaps_ns(model: Model) -> dict[str, int | None]:
    """For each channel that the model needs, the wait after which `predict` calls it blind."""
    needs = model.needs.channels
    needed = [name for name in needs if needs[name].presence >= USUAL_SHARE] or list(needs)
    gaps_s = {name: needs[name].longest_gap_s for name in needed}
    if not any(gaps_s.values()):
        unknown_s = max(UNKNOWN_GAP_S, FEWEST_UNKNOWN_GAP_STEPS / model.card.rate_hz)
        gaps_s = dict.fromkeys(needed, unknown_s)
    return {name: to_ns(gap_s) if gap_s else None for name, gap_s in gaps_s.items()}


def _profile_for_the_robot(model: Model) -> bytes:
    stated = model.profile.model_dump(
        mode="json",
        include=SECTIONS_ON_THE_ROBOT,
        exclude_defaults=True,
    )
    return json.dumps(shareable(stated), indent=1).encode()
