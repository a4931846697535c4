"""A model as ONNX with its preprocessing, beside the source of the runtime that feeds it."""

import io
import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path

import torch
from torch import Tensor, nn

from regrasp.align.grid import ROUNDING_NS, grid_steps
from regrasp.errors import UsageError
from regrasp.models.model import Model
from regrasp.models.network.module import Network, NetworkOutput
from regrasp.models.network.motion import STEPS_BETWEEN_CHUNKS
from regrasp.models.recovery import choose_recovery, merit_table
from regrasp_runtime.runtime import (
    DRIVERS_GRAPH,
    FORMAT,
    MOTION_GRAPH,
    SETTINGS_FILE,
    STEP_GRAPH,
)

OPSET = 18
PACKAGE = "regrasp_runtime"


def write_export(model: Model, folder: Path) -> None:
    """Write all that a robot needs into a folder that is new, empty or an earlier export."""
    if folder.exists() and any(folder.iterdir()) and not (folder / PACKAGE).is_dir():
        raise UsageError(f"{folder} holds other files. Give a new or empty folder.")
    contents = export_files(model)
    (folder / PACKAGE).mkdir(parents=True, exist_ok=True)
    (folder / MOTION_GRAPH).unlink(missing_ok=True)
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    for module in files(PACKAGE).iterdir():
        if module.name.endswith(".py"):
            (folder / PACKAGE / module.name).write_bytes(module.read_bytes())


@torch.no_grad()
def export_files(model: Model) -> dict[str, bytes]:
    """The graphs and the settings, by file name."""
    network = model.network
    held = torch.zeros(3, len(model.channels))
    delays: list[tuple[int, int]] = []

    def note(values: Tensor, steps: int) -> Tensor:
        delays.append((steps, values.numel()))
        return values

    opinion: NetworkOutput = network(*held[:, None], note)
    sizes = [size for _, size in delays]

    def step(held: Tensor, past: Tensor) -> tuple[Tensor, ...]:
        """What the network would delay comes out as `present`, and returns later in `past`."""
        remembered, present = iter(torch.split(past, sizes)), []

        def delay(values: Tensor, steps: int) -> Tensor:
            present.append(values.flatten())
            return next(remembered).view_as(values)

        return *network(*torch.split(held, 1), delay), torch.cat(present)

    inputs = opinion.inputs[0]
    feed = {"held": held, "past": torch.zeros(sum(sizes))}
    graphs = {STEP_GRAPH: _graph(network, step, feed, [*NetworkOutput._fields, "present"])}
    feed = {"inputs": inputs, "surprise": opinion.surprise[0], "evidence": opinion.evidence[0]}
    graphs[DRIVERS_GRAPH] = _graph(network, network.drivers, feed, ["parts"])
    if network.mover:
        feed = {
            "start": inputs,
            "now": inputs.clone(),
            "recovery": torch.tensor(0),
            "elapsed": torch.tensor(0.0),
            "commands": torch.zeros(len(model.commands)),
        }
        graphs[MOTION_GRAPH] = _graph(network, network.mover.plan, feed, ["chunk", "steps_left"])
    return graphs | {SETTINGS_FILE: json.dumps(_settings(model, delays), indent=1).encode()}


class _Traced(nn.Module):
    def __init__(self, network: Network, function: Callable[..., object]) -> None:
        super().__init__()
        self.network, self.forward = network, function


def _graph(
    network: Network,
    function: Callable[..., object],
    feed: Mapping[str, Tensor],
    outputs: Sequence[str],
) -> bytes:
    """Traced, as every size is fixed. The other exporter takes twenty times as long."""
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Traced(network, function),
            tuple(feed.values()),
            file,  # type: ignore[arg-type]
            input_names=list(feed),
            output_names=outputs,
            opset_version=OPSET,
            dynamo=False,
        )
    return file.getvalue()


def _settings(model: Model, delays: Sequence[tuple[int, int]]) -> dict[str, object]:
    card = model.card
    step_ns, silent_steps = grid_steps(model.profile)
    return {
        "format": FORMAT,
        "channels": model.channels,
        "cameras": model.cameras,
        "commands": [model.channels.index(name) for name in model.commands],
        "causes": model.causes,
        "recoveries": model.recoveries,
        "merits": merit_table(card.recoveries, model.causes, model.recoveries),
        "first_choices": {cause: choose_recovery(card.recoveries, cause) for cause in model.causes},
        "threshold": card.threshold.score,
        "rate_hz": card.rate_hz,
        "step_ns": step_ns,
        "rounding_ns": ROUNDING_NS,
        "silent_steps": silent_steps,
        "aftermath_steps": model.network.shape.timing.aftermath,
        "deliberation_steps": max(1, round(card.deliberation_s * card.rate_hz)),
        "steps_between_chunks": STEPS_BETWEEN_CHUNKS,
        "delays": delays,
    }
