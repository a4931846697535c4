"""Try a fit: record some attempts without a fault, and read them as the flow reads a log."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from regrasp.core.records import Log
from regrasp.ingest.reader import read
from regrasp.profile.model_inputs import input_channels
from regrasp.profile.schema import Profile
from regrasp.profile.simulation_fit import SimulationFit
from regrasp.report.recordings import Recordings
from regrasp_sim.policy import ReferencePolicy
from regrasp_sim.runner import rollout
from regrasp_sim.seeding import Case


@dataclass(frozen=True)
class TrialLog:
    log: Log
    tags: Mapping[str, float]
    went_well: bool
    """Whether the task got done within the limits, and with no trouble on the way."""


Spread = Callable[[Callable[[Case], TrialLog], Iterable[Case]], Iterable[TrialLog]]


@dataclass(frozen=True)
class Trial:
    scenario: str
    attempts: Sequence[TrialLog]

    @classmethod
    def run(
        cls, scenario: str, seed: int, attempts: int, spread: Spread, fit: SimulationFit | None
    ) -> "Trial":
        cases = [Case(scenario, seed, at, undisturbed=True, fit=fit) for at in range(attempts)]
        return cls(scenario, list(spread(_record, cases)))

    @property
    def recordings(self) -> Recordings:
        logs = [attempt.log for attempt in self.attempts]
        channels = [":".join(pair) for pair in input_channels(logs[0], Profile())]
        return Recordings(self.scenario, channels, partial(iter, logs))

    @property
    def successes(self) -> int:
        return sum(attempt.went_well for attempt in self.attempts)


def _record(case: Case) -> TrialLog:
    attempt = rollout(case, ReferencePolicy(reaction_s=0), record=True)
    with TemporaryDirectory() as folder:
        file = Path(folder, "trial.mcap")
        file.write_bytes(attempt.recording.mcap if attempt.recording else b"")
        log = replace(read(file), frames=None, as_stored=None)
    return TrialLog(log, attempt.tags, attempt.success and not attempt.cause)
