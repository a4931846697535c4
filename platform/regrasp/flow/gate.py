"""Screen a registered model. One that beats chance and fails no gate becomes the candidate."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from regrasp.core.errors import DeletedModelError, NotExportableError, name_some
from regrasp.core.progress import activity
from regrasp.core.records import Episode, Example
from regrasp.core.series import overlaps
from regrasp.embed.weights import WeightsError
from regrasp.evaluation.closed_loop import SCENARIOS, RolloutResult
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
from regrasp.ingest.copies.history import signatures_of
from regrasp.ingest.copies.signature import find_twins
from regrasp.models.examples import LEARNING_SPLITS, ReleaseExamples
from regrasp.profile.load import load_profile
from regrasp.profile.model import SafetySettings
from regrasp.registry.history import GATES, Screening, history_of, recorded_screening
from regrasp.registry.lookup import find_model, open_registry
from regrasp.registry.mirror import sync_mlflow
from regrasp.registry.provenance import Registered
from regrasp.releases.as_stored import converted_in_one, with_scan_figures
from regrasp.storage import record
from regrasp.storage.home import Home
from regrasp.storage.release import Release, find_release, open_release
from regrasp.storage.rows import among, as_records
from regrasp.storage.tombstones import erasures_affecting

if TYPE_CHECKING:
    from regrasp.evaluation.protocol import EpisodeResult
    from regrasp.models.model import Model

# Not the seed that `evaluate` starts with, so no model is chosen on the attempts that score it.
GATE_SEED = 1_000_003


def last_screening(home: Home, registered: Registered) -> Screening | None:
    """The newest screening, if it had today's gates, limits and champion."""
    history, model = history_of(home.folder(registered.name)), registered.reference
    if not (last := recorded_screening(history, model)) or not last.has_skill_gate:
        return None
    limits = history.screenings[model].details["limits"]
    is_same_rival = history.champion in (model, last.champion)
    return last if is_same_rival and limits == _limits(home, registered).model_dump() else None


def screen(home: Home, registered: Registered, *, compare: bool = True) -> Screening:
    """Run the gates against the profile's present limits, and the record's champion."""
    folder = home.folder(registered.name)
    history = history_of(folder)
    registry, limits = open_registry(home), _limits(home, registered)
    with activity(f"Screening {registered.reference}"):
        model = registry.load(registered)
        gates = [skill_gate(registry.evaluation(registered))]
        try:
            rollouts = _rollouts(model, limits)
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
    details = {"gates": gates, "champion": history.champion, "limits": limits.model_dump()}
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
    try:
        rival = open_registry(home).load(champion)
    except DeletedModelError:
        yield Gate(HELD_OUT, None, f"The champion, {champion.reference}, was deleted in MLflow.")
        return
    release = open_release(home, registered.release)
    champions = find_release(home, champion.release)
    if converted := converted_in_one(rival.channels, release, champions):
        detail = (
            f"{champion.reference} cannot be scored on {release.pin}: only one of their releases "
            f"has {name_some(converted)} as stored. To compare them, give the profile the "
            f"champion's as_stored = {str(rival.profile.logs.as_stored).lower()} under [logs]."
        )
        yield Gate(HELD_OUT, None, detail)
    else:
        examples = _unseen_by_both(release, champions)
        ours = _episode_results(model, examples, release)
        try:
            theirs = _episode_results(rival, examples, release)
            yield held_out_gate(ours, champion.reference, theirs)
        except WeightsError as error:
            yield Gate(HELD_OUT, None, f"{champion.reference} cannot see its cameras. {error}")
    try:
        if rollouts:
            yield closed_loop_gate(rollouts, champion.reference, _rollouts(rival, limits))
    except NotExportableError as error:
        yield Gate(CLOSED_LOOP, None, f"The champion cannot run in closed loop. {error}")


def _limits(home: Home, registered: Registered) -> SafetySettings:
    """Those of the profile as it is now. A derived dataset has only its release's."""
    file = home.folder(registered.name).profile_file
    if file.exists():
        return load_profile(file).safety
    return find_release(home, registered.release).profile.safety


def _rollouts(model: "Model", limits: SafetySettings) -> Sequence[RolloutResult]:
    if limits.scenario is None:
        return []
    return SCENARIOS.get(limits.scenario).screen(model, limits.attempts, GATE_SEED)


def _unseen_by_both(release: Release, champions: Release) -> ReleaseExamples:
    """The test episodes that are not in a group from which the champion learned."""
    seen = groups_met(release, champions, LEARNING_SPLITS)
    held_out = ReleaseExamples.of(release, ["test"])
    return held_out.of_groups({episode.group for episode in held_out.episodes} - seen)


def _episode_results(
    model: "Model", examples: Sequence[Example], release: Release
) -> list["EpisodeResult"]:
    """Against labels that people brought: rules read the same sensors as the models."""
    from regrasp.evaluation.evaluate import as_seen_by, score_example

    idle_phases = release.profile.model.idle_phases
    seen = as_seen_by(model, examples)
    as_learned = with_scan_figures(seen, release, as_stored=model.profile.logs.as_stored)
    results = (score_example(model, example, idle_phases) for example in as_learned)
    return [result for result in results if result and result.source != "rule"]


def groups_met(release: Release, learned_from: Release, splits: Collection[str]) -> set[str]:
    """The groups of a release that share a name or a recording with some splits of another.

    Groups are renamed and merged as a profile grows, so their names alone do not tell.
    """
    learned = as_records(among(learned_from.part("episodes"), "split", splits), Episode)
    spans = defaultdict(list)
    for episode in learned:
        spans[episode.log_id].append((episode.start_ns, episode.end_ns))
    twins = find_twins(signatures_of([release, learned_from]))

    def was_learned(episode: Episode) -> bool:
        if episode.log_id in learned_from.files:
            return overlaps((episode.start_ns + 1, episode.end_ns - 1), spans[episode.log_id])
        return any(spans[twin] for twin in twins.get(episode.log_id, ()))

    episodes = as_records(release.part("episodes"), Episode)
    return {episode.group for episode in (*learned, *filter(was_learned, episodes))}
