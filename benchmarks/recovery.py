"""Simulate, run and evaluate a scenario through the command line, as a user would.

python -m benchmarks.recovery FOLDER [SCENARIO ...] [--episodes N] [--attempts N] [--seed N]
    [--parts ...]

FOLDER keeps the logs and the home, so a later call can add parts: `senses` withholds each kind
of sensor, `motion` compares the ways of learning motions, and `step` times the exported runtime.
`feedback` trains again on the model's own attempts, and may begin in an empty FOLDER.
"""

import argparse
import copy
import json
import os
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import get_args

import regrasp
from regrasp.evaluation import intervals
from regrasp.evaluation.closed_loop import SCENARIOS, RolloutOptions
from regrasp.models.examples import LEARNING_SPLITS, ReleaseExamples
from regrasp.models.export import export_files
from regrasp.models.families.network.family import policy_of
from regrasp.models.families.network.policy import add_recovery_policy
from regrasp.models.family import TrainingSet
from regrasp.models.model import Model
from regrasp.models.survey import take_survey
from regrasp.models.training import load_training_set
from regrasp.profile.model import ModelSettings, MotionMethod
from regrasp.storage.home import Home
from regrasp.storage.release import Release, open_release
from regrasp_runtime.runtime import Runtime
from regrasp_sim.closed_loop import cases_for, run_model
from regrasp_sim.policy import ReferencePolicy
from regrasp_sim.rollouts import Rollout
from regrasp_sim.runner import cause_of, rollout
from regrasp_sim.seeding import Case, CasePool
from regrasp_sim.simulate import LogFolder

TIMED_STEPS = 2000


@dataclass(frozen=True)
class Trial:
    scenario: str
    logs: Path
    episodes: int
    attempts: int
    seed: int

    @property
    def cases(self) -> list[Case]:
        return cases_for(self.scenario, self.attempts, self.seed, CasePool.EVALUATION)

    @cached_property
    def first_model(self) -> Model:
        return regrasp.model(f"{self.scenario}/1")

    @cached_property
    def first_attempts(self) -> list[Rollout]:
        return self.under(self.first_model, RolloutOptions())

    def under(self, model: Model, options: RolloutOptions) -> list[Rollout]:
        return list(run_model(model, self.cases, options))


def command(*arguments: object) -> dict:
    words = [Path(sys.executable).with_name("regrasp"), *map(str, arguments), "--json"]
    return json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)


def timed_command(*arguments: object) -> dict:
    started = time.perf_counter()
    answer = command(*arguments)
    print(f"{arguments[0]}: {(time.perf_counter() - started) / 60:.1f} min", flush=True)
    return answer


def whole(trial: Trial) -> None:
    name = trial.scenario
    timed_command("simulate", name, trial.logs, "--episodes", trial.episodes)
    run = timed_command("run", trial.logs)
    attempts = "--scenario", name, "--episodes", trial.attempts, "--seed", trial.seed
    scores = timed_command("evaluate", run["model"], *attempts)
    print(f"{run['model']}, candidate: {run['candidate']}, best fixed: {scores['best_fixed']}")
    print(*(f"{key} {scores[key]:.3f}" for key in ("auroc", "caught", "named")))
    print_closed_loop(scores)


def print_closed_loop(scores: dict) -> None:
    """The tables of `evaluate --scenario`, from its JSON."""
    print(f"\n{scores['attempts']} attempts that meet a failure")
    header(
        "policy", "success", "unsafe", "asked for help", "then done", "time lost", "model's lead"
    )
    counts = [scores[key] for key in ("safety_violations", "asked_for_help", "finished_with_help")]
    for policy, success in scores["success_intervals"].items():
        lost, lead = seconds(scores["time_lost_s"][policy]), scores["lead"].get(policy)
        counted = (by_policy[policy] for by_policy in counts)
        row(policy, percent(success), *counted, lost, points(**lead) if lead else "")
    print(f"\n{scores['without_failure']['model']['attempts']} attempts without any failure")
    header("policy", "success", "unsafe", "interrupted", "time lost", "success in both kinds")
    for policy, clean in scores["without_failure"].items():
        success = percent(clean["success"]) if clean["success"] else ""
        counted = clean["safety_violations"], clean["interrupted"]
        overall = f"{scores['success_overall'][policy]:.1%}"
        row(policy, success, *counted, seconds(clean["time_lost_s"]), overall)
    print("\nSuccess by cause")
    header("cause", *scores["success"])
    for cause, shares in scores["by_cause"].items():
        row(cause, *(f"{shares[policy]:.0%}" for policy in scores["success"]))


def header(*titles: str) -> None:
    row(*titles)
    print("|---" * len(titles) + "|")


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def percent(share: dict) -> str:
    return f"{share['value']:.1%} ({share['low']:.0%} to {share['high']:.0%})"


def points(value: float, low: float, high: float) -> str:
    return f"{100 * value:+.1f} ({100 * low:+.0f} to {100 * high:+.0f})"


def seconds(value: float | None) -> str:
    return "" if value is None else f"{value:.2f} s"


def senses(trial: Trial) -> None:
    """Each kind of sensor is withheld in turn from a model that was trained with all."""
    model = trial.first_model
    streams = {name.rpartition(":")[0] for name in model.channels}
    kinds = sorted({"/camera/*" if name in model.cameras else name for name in streams})
    table = Comparison(trial.cases, "all sensors", trial.first_attempts)
    for pattern in kinds:
        table.add(f"without {pattern}", trial.under(model, RolloutOptions(without=(pattern,))))


def motion(trial: Trial) -> None:
    """Only the motions differ: the detector and its table of recoveries stay the first model's."""
    model, moving = trial.first_model, RolloutOptions(with_motion=True)
    data = training_set_of(model, open_release(Home.at(), f"{trial.scenario}@1"))
    learned = {method: with_new_motions(model, data, method) for method in get_args(MotionMethod)}
    still = copy.deepcopy(learned[ModelSettings().motion])
    still.detector.motion.reach.zero_()
    table = Comparison(trial.cases, "holding still", trial.under(still, moving))
    for method, refitted in learned.items():
        table.add(method, trial.under(refitted, moving))
    table.add("the controller's motions", trial.first_attempts)
    table.add("doing nothing", [rollout(case, ReferencePolicy(0)) for case in trial.cases])


def training_set_of(model: Model, release: Release) -> TrainingSet:
    settings = model.profile.model
    examples = ReleaseExamples.of(release, LEARNING_SPLITS).seen_with(model.cameras, model.vision)
    survey = replace(take_survey(examples, settings), channels=model.channels, inputs=model.inputs)
    return load_training_set(examples, survey, settings, None, None)[0]


def with_new_motions(model: Model, data: TrainingSet, method: MotionMethod) -> Model:
    model = copy.deepcopy(model)
    network = next(filter(policy_of, model.detector.scorers)).network
    settings = data.settings.model_copy(update={"motion": method})
    add_recovery_policy(network, replace(data, settings=settings))
    return model


def feedback(trial: Trial) -> None:
    """Double the logs with the model's own attempts, or as a control with ordinary episodes."""
    name, control = trial.scenario, trial.logs.with_name(f"{trial.scenario}-doubled")
    command("simulate", name, trial.logs, "--episodes", trial.episodes)
    command("run", trial.logs)
    table = Comparison(trial.cases, "before", trial.first_attempts)
    # What `evaluate --save` does, without its rival and its references.
    practice = cases_for(name, trial.episodes, trial.seed, CasePool.PRACTICE)
    folder = LogFolder(trial.logs, name)
    for attempt in run_model(trial.first_model, practice, RolloutOptions(save=trial.logs)):
        folder.add(attempt)
    command("simulate", name, control, "--episodes", 2 * trial.episodes)
    for title, logs in (("with its own attempts", trial.logs), ("with more episodes", control)):
        model = regrasp.model(command("run", logs)["model"])
        table.add(title, trial.under(model, RolloutOptions()))


class Comparison:
    """A table of how the same attempts ended, in which each row is set against the first."""

    def __init__(self, cases: list[Case], title: str, first: list[Rollout]) -> None:
        self._causes = [str(cause_of(case)) for case in cases]
        self._first = [attempt.ended_well for attempt in first]
        counts = sorted(Counter(self._causes).items())
        by_cause = (f"{cause}, of {count}" for cause, count in counts)
        header("", "ended well", "alone", "unsafe", "won : lost", *by_cause)
        self.add(title, first)

    def add(self, title: str, attempts: list[Rollout]) -> None:
        ended_well = [attempt.ended_well for attempt in attempts]
        pairs = Counter(zip(ended_well, self._first, strict=True))
        by_cause = Counter(compress(self._causes, ended_well))
        row(
            title,
            percent(vars(intervals.share(ended_well))),
            sum(attempt.success for attempt in attempts),
            sum(bool(attempt.violations) for attempt in attempts),
            f"{pairs[True, False]} : {pairs[False, True]}",
            *(by_cause[cause] for cause in sorted(set(self._causes))),
        )


def step(trial: Trial) -> None:
    """One message for each stream but the cameras, and then the step, beside PyTorch's replay."""
    model = regrasp.model(trial.scenario)
    runtime, step_ns = Runtime(export_files(model)), round(1e9 / model.card.rate_hz)
    signals = ReleaseExamples.of(open_release(Home.at(), trial.scenario), ["test"])[0].signals
    messages: dict[str, dict[str, float]] = {}
    for name, value in zip(signals.channels, signals.last[9].tolist(), strict=True):
        stream, _, channel = name.rpartition(":")
        if stream not in model.cameras:
            messages.setdefault(stream, {})[channel] = value
    started = time.process_time()
    for number in range(TIMED_STEPS):
        for stream, values in messages.items():
            runtime.receive(stream, number * step_ns, values)
    step_ms = 1e3 * (time.process_time() - started) / TIMED_STEPS
    started = time.process_time()
    model.replay(signals)
    replay_ms = 1e3 * (time.process_time() - started)
    print(f"{len(model.channels)} channels: {step_ms:.2f} ms a step.", end=" ")
    print(f"Replaying the episode in PyTorch for each step takes {replay_ms / step_ms:.0f}x that.")


PARTS = {part.__name__: part for part in (whole, senses, motion, feedback, step)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS.extensions()))
    parser.add_argument("--episodes", type=int, default=400)
    parser.add_argument("--attempts", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="chooses the attempts that are scored")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=["whole"])
    arguments = parser.parse_args()
    os.environ["REGRASP_HOME"] = str(arguments.folder / "home")
    for name in arguments.scenarios:
        sizes = arguments.episodes, arguments.attempts
        trial = Trial(name, arguments.folder / name, *sizes, arguments.seed)
        for part in arguments.parts:
            print(f"\n{name}, {part}", flush=True)
            PARTS[part](trial)


if __name__ == "__main__":
    main()
