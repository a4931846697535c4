"""Screen a registered model. One that fails no gate becomes the candidate."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

from regrasp.evaluation.gates import (
    HELD_OUT,
    Gate,
    closed_loop_gate,
    held_out_gate,
    recorded_gate,
    safety_gates,
)
from regrasp.flow.train import LEARNING_SPLITS
from regrasp.home import Home
from regrasp.lake import record
from regrasp.lake.examples import Examples
from regrasp.lake.release import Release, find_release, open_release
from regrasp.lake.tombstones import erasures_affecting
from regrasp.models.sight import SightedExamples
from regrasp.profile.load import load_profile
from regrasp.profile.safety import SafetySettings
from regrasp.progress import activity
from regrasp.records import Example
from regrasp.registry.lookup import open_registry
from regrasp.registry.provenance import CANDIDATE, CHAMPION, Registered

if TYPE_CHECKING:
    from regrasp.evaluation.protocol import Verdict
    from regrasp.models.model import Model
    from regrasp.sim.rollouts import Rollout

KIND = "gates"
# Not the seed that `evaluate` starts with, so no model is chosen on the attempts that score it.
GATE_SEED = 1_000_003


@dataclass(frozen=True)
class Screening:
    """A model's gates, and the champion that it was held against."""

    gates: tuple[Gate, ...]
    champion: str | None

    @property
    def failed(self) -> list[Gate]:
        return [gate for gate in self.gates if gate.passed is False]


def last_screening(home: Home, registered: Registered) -> Screening | None:
    """The newest screening, unless the limits have changed since."""
    entries = record.entries(home, KIND, registered.reference)
    if not entries or entries[-1].details["limits"] != _limits(home, registered).model_dump():
        return None
    details = entries[-1].details
    return Screening(tuple(Gate(**each) for each in details["gates"]), details["champion"])


def screen(home: Home, registered: Registered) -> Screening:
    """Run the gates against the profile's present limits and the present champion."""
    registry, limits = open_registry(home), _limits(home, registered)
    release = open_release(home, registered.release)
    champion = registry.holder(registered.name, CHAMPION)
    with activity(f"Screening {registered.reference}"):
        model = registry.load(registered)
        rollouts = _try(model, limits)
        gates = [*safety_gates(rollouts, limits), recorded_gate(model.card.recoveries, limits)]
        if champion is None or champion == registered:
            gates.append(Gate(HELD_OUT, None, "There is no other champion to compare it with."))
        elif erasures_affecting(home, champion.release):
            gates.append(Gate(HELD_OUT, None, f"{champion.reference} learned from erased data."))
        else:
            rival = registry.load(champion)
            examples = _unseen_by_both(release, find_release(home, champion.release))
            verdicts = [_verdicts(each, examples, release) for each in (model, rival)]
            gates.append(held_out_gate(verdicts[0], champion.reference, verdicts[1]))
            if rollouts:
                gates.append(closed_loop_gate(rollouts, champion.reference, _try(rival, limits)))
    screening = Screening(tuple(gates), champion.reference if champion else None)
    registry.tag(registered, KIND, "failed" if screening.failed else "passed")
    if not screening.failed:
        registry.give_alias(registered, CANDIDATE)
    elif registry.holder(registered.name, CANDIDATE) == registered:
        registry.drop_alias(registered.name, CANDIDATE)
    details = asdict(screening) | {"limits": limits.model_dump()}
    record.append(home, KIND, registered.reference, details)
    return screening


def _limits(home: Home, registered: Registered) -> SafetySettings:
    """Those of the profile as it is now. A derived dataset has only its release's."""
    file = home.folder(registered.name).profile_file
    profile = (
        load_profile(file) if file.exists() else find_release(home, registered.release).profile
    )
    return profile.safety


def _try(model: "Model", limits: SafetySettings) -> list["Rollout"]:
    if limits.scenario is None:
        return []
    from regrasp.evaluation.closed_loop import cases_for, try_model
    from regrasp.sim.dice import Space

    cases = cases_for(limits.scenario, limits.attempts, GATE_SEED, Space.PRACTICE)
    return list(try_model(model, cases))


def _unseen_by_both(release: Release, champions: Release) -> SightedExamples:
    """The test episodes that are not in a group from which the champion learned."""
    seen = {episode.group for episode in Examples.of(champions, LEARNING_SPLITS).episodes}
    held_out = SightedExamples.of(release, ["test"])
    unseen = tuple(episode for episode in held_out.blind.episodes if episode.group not in seen)
    return replace(held_out, blind=replace(held_out.blind, episodes=unseen))


def _verdicts(model: "Model", examples: Sequence[Example], release: Release) -> list["Verdict"]:
    """Against labels that people brought: rules read the same sensors as the models."""
    from regrasp.evaluation.protocol import judge

    idle_phases = release.profile.model.idle_phases
    verdicts = (judge(each, model.replay(each.signals), idle_phases) for each in examples)
    return [verdict for verdict in verdicts if verdict and verdict.source != "rule"]
