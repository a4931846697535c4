"""Screen a registered model. One that beats chance and fails no gate becomes the candidate."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from regrasp.core.errors import DeletedModelError, NotExportableError
from regrasp.core.progress import activity
from regrasp.embed.weights import WeightsError
from regrasp.evaluation.closed_loop import RolloutResult
from regrasp.evaluation.gates import (
    CLOSED_LOOP,
    HELD_OUT,
    Gate,
    closed_loop_gate,
    held_out_gate,
    recorded_gate,
    safety_gates,
    skill_gate,
)
from regrasp.evaluation.scenario_files import scenario_in_use, source_hash
from regrasp.profile.load import load_profile
from regrasp.profile.model import SafetySettings
from regrasp.registry.history import GATES, Screening, history_of, recorded_screening
from regrasp.registry.lookup import find_model, open_registry
from regrasp.registry.mirror import sync_mlflow
from regrasp.registry.provenance import Registered
from regrasp.storage import record
from regrasp.storage.home import Home
from regrasp.storage.release import find_release, open_release
from regrasp.storage.tombstones import erasures_affecting

if TYPE_CHECKING:
    from regrasp.flow.unseen import LoadedModel
    from regrasp.models.model import Model

# Not the seed that `evaluate` starts with, so no model is chosen on the attempts that score it.
GATE_SEED = 1_000_003


def last_screening(home: Home, registered: Registered) -> Screening | None:
    """The newest screening, if it had today's gates, limits, scenario and champion."""
    history, model = history_of(home.folder(registered.name)), registered.reference
    if not (last := recorded_screening(history, model)) or not last.has_skill_gate:
        return None
    details, limits = history.screenings[model].details, _limits(home, registered)
    if history.champion not in (model, last.champion) or details["limits"] != limits.model_dump():
        return None
    return last if details.get("scenario_sha256") == _scenario_hash(home, limits) else None


def screen(home: Home, registered: Registered, *, compare: bool = True) -> Screening:
    """Run the gates against the profile's present limits, and the record's champion."""
    folder = home.folder(registered.name)
    history = history_of(folder)
    registry, limits = open_registry(home), _limits(home, registered)
    with activity(f"Screening {registered.reference}"):
        model = registry.load(registered)
        gates = [skill_gate(registry.evaluation(registered))]
        try:
            rollouts = _rollouts(home, model, limits)
            gates += safety_gates(rollouts, limits)
        except NotExportableError as error:
            rollouts = []
            detail = f"Only an exported model can run in closed loop. {error}"
            gates.append(Gate("safety", None, detail))
        if model.recoveries.names:
            gates.append(recorded_gate(model.recoveries, limits))
        if compare and history.champion and history.champion != registered.reference:
            champion = find_model(home, history.champion)
            gates += _against_champion(home, champion, registered, model, rollouts, limits)
    details: dict[str, object] = {"gates": gates, "champion": history.champion}
    details["limits"] = limits.model_dump()
    if scenario_sha256 := _scenario_hash(home, limits):
        details["scenario_sha256"] = scenario_sha256
    record.append(home, GATES, registered.reference, details)
    sync_mlflow(folder)
    return Screening(tuple(gates), history.champion, bool(history.rejection(registered.reference)))


def _against_champion(
    home: Home,
    champion: Registered,
    registered: Registered,
    model: "Model",
    rollouts: Sequence[RolloutResult],
    limits: SafetySettings,
) -> Iterator[Gate]:
    if erasures_affecting(home, champion.release):
        yield Gate(HELD_OUT, None, f"{champion.reference} learned from erased data.")
        return
    from regrasp.flow.unseen import LoadedModel

    try:
        rival = open_registry(home).load(champion)
    except DeletedModelError:
        yield Gate(HELD_OUT, None, f"The champion, {champion.reference}, was deleted in MLflow.")
        return
    ours = LoadedModel(registered, model, open_release(home, registered.release))
    try:
        yield _on_unseen(ours, LoadedModel(champion, rival, find_release(home, champion.release)))
    except WeightsError as error:
        yield Gate(HELD_OUT, None, f"{champion.reference} cannot see its cameras. {error}")
    try:
        if rollouts:
            yield closed_loop_gate(rollouts, champion.reference, _rollouts(home, rival, limits))
    except NotExportableError as error:
        yield Gate(CLOSED_LOOP, None, f"The champion cannot run in closed loop. {error}")


def _on_unseen(ours: "LoadedModel", champion: "LoadedModel") -> Gate:
    """On the episodes that `regrasp compare` takes of the model's own release."""
    from regrasp.flow.unseen import UnseenEpisodes

    unseen = UnseenEpisodes.of(ours.release, [ours, champion], only_judged=True)
    gate = held_out_gate(unseen.results(ours), champion.name, unseen.results(champion))
    # The record may not hold the examples, which name logs.
    refused = (replace(some, example=None) for some in unseen.left_out if some.is_refusal)
    return replace(gate, detail=" Left out, ".join([gate.detail, *map(str, refused)]))


def _limits(home: Home, registered: Registered) -> SafetySettings:
    """Those of the profile as it is now. A derived dataset has only its release's."""
    file = home.folder(registered.name).profile_file
    if file.exists():
        return load_profile(file).safety
    return find_release(home, registered.release).profile.safety


def _rollouts(home: Home, model: "Model", limits: SafetySettings) -> Sequence[RolloutResult]:
    if limits.scenario is None:
        return []
    # A model and the champion meet the same robot: that of the profile's present fit.
    model = replace(model, profile=model.profile.model_copy(update={"safety": limits}))
    with scenario_in_use(home, limits.scenario) as scenario:
        return scenario.screen(model, limits.attempts, GATE_SEED)


def _scenario_hash(home: Home, limits: SafetySettings) -> str | None:
    if limits.scenario is None:
        return None
    with scenario_in_use(home, limits.scenario):
        return source_hash(limits.scenario)
