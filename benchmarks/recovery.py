"""Simulate, run and evaluate a scenario through the command line, as a user would.

python -m benchmarks.recovery FOLDER [SCENARIO ...] [--episodes N] [--attempts N] [--parts ...]

FOLDER keeps the logs and the home, so a later call can add parts: `senses` withholds each kind
of sensor, `motion` compares the ways of learning motions, `feedback` trains again on the model's
own attempts, and `step` times the exported runtime.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np

import regrasp
from regrasp.evaluation.closed_loop import SCENARIOS, RolloutOptions
from regrasp.flow.train import Training
from regrasp.models.examples import LEARNING_SPLITS, ReleaseExamples
from regrasp.models.export import export_files
from regrasp.profile.model import MotionMethod
from regrasp.storage.home import Home
from regrasp.storage.release import open_release
from regrasp_runtime.runtime import Runtime
from regrasp_sim.closed_loop import cases_for, run_model
from regrasp_sim.seeding import CasePool

SEED = 0
TIMED_STEPS = 2000


@dataclass(frozen=True)
class Trial:
    scenario: str
    logs: Path
    episodes: int
    attempts: int

    def success(self, model, options: RolloutOptions) -> str:
        cases = cases_for(self.scenario, self.attempts, SEED, CasePool.EVALUATION)
        return f"{np.mean([each.success for each in run_model(model, cases, options)]):.0%}"


def command(*arguments: object) -> dict:
    words = [Path(sys.executable).with_name("regrasp"), *map(str, arguments), "--json"]
    return json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)


def whole(trial: Trial) -> None:
    started, name = time.perf_counter(), trial.scenario
    command("simulate", name, trial.logs, "--episodes", trial.episodes)
    run = command("run", trial.logs)
    scores = command("evaluate", run["model"], "--scenario", name, "--episodes", trial.attempts)
    print(f"{run['model']}: {(time.perf_counter() - started) / 60:.1f} min, {run['candidate']=}")
    print(*(f"{key} {scores[key]:.3f}" for key in ("auroc", "caught", "named")), scores["by_cause"])
    for policy, each in scores["success_intervals"].items():
        share = f"{each['value']:.1%} ({each['low']:.0%} to {each['high']:.0%})"
        print(f"| {policy} | {share} | {scores['safety_violations'][policy]} violations |")


def senses(trial: Trial) -> None:
    model = regrasp.model(trial.scenario)
    streams = {name.rpartition(":")[0] for name in model.channels}
    kinds = sorted({"/camera/*" if name in model.cameras else name for name in streams})
    print("| all |", trial.success(model, RolloutOptions()), "|")
    print("| cameras blinded |", trial.success(model, RolloutOptions(blinded=True)), "|")
    for pattern in kinds:
        print(
            f"| without {pattern} |", trial.success(model, RolloutOptions(without=(pattern,))), "|"
        )


def motion(trial: Trial) -> None:
    release = open_release(Home.at(), trial.scenario)
    examples = ReleaseExamples.of(release, LEARNING_SPLITS)
    for method in get_args(MotionMethod):
        settings = release.profile.model.model_copy(update={"motion": method})
        model = Training(release, settings).fit(examples)
        print(f"| {method} |", trial.success(model, RolloutOptions(with_motion=True)), "|")


def feedback(trial: Trial) -> None:
    name = trial.scenario
    before = trial.success(regrasp.model(name), RolloutOptions())
    command(
        "evaluate", name, "--scenario", name, "--episodes", trial.episodes, "--save", trial.logs
    )
    command("run", trial.logs)
    print(f"before {before}, after {trial.success(regrasp.model(name), RolloutOptions())}")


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
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=["whole"])
    arguments = parser.parse_args()
    os.environ["REGRASP_HOME"] = str(arguments.folder / "home")
    for name in arguments.scenarios:
        trial = Trial(name, arguments.folder / name, arguments.episodes, arguments.attempts)
        for part in arguments.parts:
            print(f"\n{name}, {part}", flush=True)
            PARTS[part](trial)


if __name__ == "__main__":
    main()
