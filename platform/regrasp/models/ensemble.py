"""The built-in detector: the families that the comparison kept, run and exported as one."""

import io
import json
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from regrasp.core.arrays import Float32Array
from regrasp.core.errors import RegraspError
from regrasp.core.records import CodeOrigin, Signals
from regrasp.models.causal import Delay, chunks, hiding, shift
from regrasp.models.families.network.family import policy_of
from regrasp.models.families.network.policy import ActionChunkPolicy
from regrasp.models.families.tree_graphs import with_trees
from regrasp.models.family import InputSteps, Scorer, ScorerOutput
from regrasp.models.interface import DetectorOutput, OnnxGraphs
from regrasp.models.plugins import entry_named, family_named, family_origins
from regrasp.models.window_statistics import Standardiser
from regrasp_runtime.graphs import DRIVERS_GRAPH, MOTION_GRAPH, STEP_GRAPH

DESCRIPTION_FILE, WEIGHTS_FILE = "ensemble.json", "weights.safetensors"
OPSET = 18


@dataclass(frozen=True)
class Ensemble:
    """The fitted families, one scorer for each term of the model's blend."""

    families: tuple[str, ...]
    scorers: tuple[Scorer, ...]
    standardiser: Standardiser | None
    cause_classifiers: tuple[int, ...]
    """The scorers that say whether a failure is a known one, and which."""
    recognised_above: float = 0.0
    """A failure counts as a known one if their mean logit exceeds this."""
    hidden_inputs: tuple[tuple[int, ...], ...] = ()
    """For each scorer, or for none, the inputs that it is not shown."""

    @property
    def memory(self) -> int:
        return max(scorer.memory for scorer in self.scorers)

    @property
    def motion(self) -> ActionChunkPolicy | None:
        return next(filter(None, map(policy_of, self.scorers)), None)

    def read(self, signals: Signals, inputs: Float32Array) -> Iterator[DetectorOutput]:
        for chunk in chunks(torch.from_numpy(inputs), self.memory):
            with torch.no_grad():
                scored = self._score(chunk.values, shift)
                scores, causes, known = (out[chunk.lead :].numpy() for out in self._outputs(scored))
            yield DetectorOutput(scores, causes, known, partial(_drivers_after, scored, chunk.lead))

    def save(self, folder: Path) -> None:
        states = [dict(scorer.state()) for scorer in self.scorers]
        states.append(asdict(self.standardiser) if self.standardiser else {})
        weights = {}
        for place, state in enumerate(states):
            for key in [key for key, value in state.items() if isinstance(value, Tensor)]:
                weights[f"{place}.{key}"] = state.pop(key).contiguous().clone()
        save_file(weights, folder / WEIGHTS_FILE)
        described: dict[str, object] = {"families": self.families, "states": states}
        described |= {"namers": self.cause_classifiers, "recognised_above": self.recognised_above}
        described["hidden_inputs"] = self.hidden_inputs
        if packages := family_origins(dict.fromkeys(self.families)):
            described["packages"] = [asdict(package) for package in packages]
        (folder / DESCRIPTION_FILE).write_text(json.dumps(described, indent=2), "utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Ensemble":
        """Read the weights. No code in the folder is run."""
        described = json.loads((folder / DESCRIPTION_FILE).read_bytes())
        for package in described.get("packages", ()):
            _require_package(CodeOrigin(**package))
        families, states = described["families"], described["states"]
        for name, tensor in load_file(folder / WEIGHTS_FILE).items():
            place, _, key = name.partition(".")
            states[int(place)][key] = tensor
        scorers = (family_named(name).restore(states[place]) for place, name in enumerate(families))
        standardiser = Standardiser(**states[-1]) if states[-1] else None
        classifiers, limit = tuple(described["namers"]), described["recognised_above"]
        hidden = tuple(map(tuple, described.get("hidden_inputs", ())))
        return cls(tuple(families), tuple(scorers), standardiser, classifiers, limit, hidden)

    @torch.no_grad()
    def graphs(self, inputs: int) -> OnnxGraphs:
        held, delays = torch.zeros(3, 1, inputs), []

        def note(values: Tensor, steps: int) -> Tensor:
            delays.append((steps, values.numel()))
            return values

        features = _motion_features(self._score(held, note))
        sizes = [size for _, size in delays]

        def score_step(held: Tensor, past: Tensor) -> tuple[list[ScorerOutput], Tensor]:
            """What a scorer would delay comes out as `present`, and returns later in `past`."""
            remembered, present = iter(torch.split(past, sizes)), []

            def delay(values: Tensor, steps: int) -> Tensor:
                present.append(values.flatten())
                return next(remembered).view([int(size) for size in values.shape])

            return self._score(held, delay), torch.cat(present)

        def step(held: Tensor, past: Tensor) -> tuple[Tensor, ...]:
            scorer_outputs, present = score_step(held, past)
            return *self._outputs(scorer_outputs), _motion_features(scorer_outputs), present

        def drivers(held: Tensor, past: Tensor) -> Tensor:
            return _drivers(score_step(held, past)[0], 0)

        feed = {"held": held, "past": torch.zeros(sum(sizes))}
        outputs = ["scores", "causes", "recognised", "features", "present"]
        files = {STEP_GRAPH: self._traced(step, feed, outputs)}
        files[DRIVERS_GRAPH] = self._traced(drivers, feed, ["parts"])
        if motion := self.motion:
            feed = {
                "start": features,
                "now": features.clone(),
                "recovery": torch.tensor(0),
                "elapsed": torch.tensor(0.0),
                "commands": torch.zeros_like(motion.reach),
            }
            files[MOTION_GRAPH] = self._traced(motion.plan, feed, ["chunk", "steps_left"])
        return OnnxGraphs(files, tuple(delays))

    def _score(self, values: Tensor, delay: Delay) -> list[ScorerOutput]:
        hidden = self.hidden_inputs or ((),) * len(self.scorers)
        views = {own: InputSteps(hiding(values, own), self.standardiser, delay) for own in hidden}
        return [scorer.read(views[own]) for scorer, own in zip(self.scorers, hidden, strict=True)]

    def _outputs(self, scorer_outputs: Sequence[ScorerOutput]) -> tuple[Tensor, Tensor, Tensor]:
        """Scores, causes, and whether the failure is recognised."""
        scores = torch.stack([output.score for output in scorer_outputs], dim=1)
        chosen = [scorer_outputs[place] for place in self.cause_classifiers]
        logits = [classifier.logit for classifier in chosen if classifier.logit is not None]
        beliefs = [classifier.causes for classifier in chosen if classifier.causes is not None]
        causes = torch.stack(beliefs).mean(0) if beliefs else scores[:, :0]
        doubts = [output.unknown for output in scorer_outputs if output.unknown is not None]
        if beliefs and doubts:
            unknown = doubts[0][:, None]
            causes = torch.cat([causes * (1 - unknown), unknown], dim=1)
        if not logits:
            return scores, causes, scores[:, 0] > torch.inf
        return scores, causes, torch.stack(logits).mean(0) > self.recognised_above

    def _traced(
        self, function: Callable[..., object], feed: Mapping[str, Tensor], outputs: Sequence[str]
    ) -> bytes:
        modules = (vars(scorer).values() for scorer in self.scorers)
        owned = [value for fields in modules for value in fields if isinstance(value, nn.Module)]
        return with_trees(trace(function, owned, feed, outputs))


def _require_package(needed: CodeOrigin) -> None:
    """A family's weights are stored, and its code is not."""
    if not entry_named(needed.name):
        raise RegraspError(
            f'This model needs the family "{needed.name}" from the package {needed.origin}. '
            "Install that package."
        )
    for installed in family_origins([needed.name]):
        if installed.sha256 != needed.sha256:
            warnings.warn(
                f'The code of the family "{needed.name}" has changed since this model was trained '
                f"with {needed.origin}, so its scores may differ. Installed is {installed.origin}.",
                stacklevel=1,
            )


class _Traced(nn.Module):
    def __init__(self, function: Callable[..., object], modules: Sequence[nn.Module]) -> None:
        super().__init__()
        self.owned, self.forward = nn.ModuleList(modules), function


def trace(
    function: Callable[..., object],
    modules: Sequence[nn.Module],
    feed: Mapping[str, Tensor],
    outputs: Sequence[str],
    free_axes: Mapping[str, list[int]] | None = None,
) -> bytes:
    """Export a function of some modules to ONNX, by tracing: the dynamo exporter is far slower."""
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Traced(function, modules).eval(),
            tuple(feed.values()),
            file,  # type: ignore[arg-type]
            input_names=list(feed),
            output_names=outputs,
            dynamic_axes=free_axes,
            opset_version=OPSET,
            dynamo=False,
        )
    return file.getvalue()


def _drivers(scorer_outputs: Sequence[ScorerOutput], step: int) -> Tensor:
    return torch.stack([output.drivers(step) for output in scorer_outputs])


@torch.no_grad()
def _drivers_after(scorer_outputs: Sequence[ScorerOutput], lead: int, step: int) -> Float32Array:
    return _drivers(scorer_outputs, lead + step).numpy()


def _motion_features(outputs: Sequence[ScorerOutput]) -> Tensor:
    """The recovery policy's input at the first step, or without a network an unused placeholder."""
    found = (output.motion_features[0] for output in outputs if output.motion_features is not None)
    return next(found, outputs[0].score + 0)
