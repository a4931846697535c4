"""Simulate, run and evaluate a scenario through the command line, as a user would.

python -m benchmarks.recovery FOLDER [SCENARIO ...] [--episodes N] [--attempts N] [--seed N]
    [--parts ...]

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

TIMED_STEPS = 2000


@dataclass(frozen=True)
class Trial:
    scenario: str
    logs: Path
    episodes: int
    attempts: int
    seed: int

    def success(self, model, options: RolloutOptions) -> str:
        cases = cases_for(self.scenario, self.attempts, self.seed, CasePool.EVALUATION)
        return f"{np.mean([each.success for each in run_model(model, cases, options)]):.0%}"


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
