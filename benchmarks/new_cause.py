"""Hold a cause out of training, and see whether service teaches it, through a user's commands.

python -m benchmarks.new_cause FOLDER [SCENARIO:CAUSE ...] [--rounds 3] [--served 24]

In each round the newest model serves a week beside a scripted operator, its clips are dropped into
the source, and the flow trains the next. Every model then meets the same attempts, through the
node and without an operator. The first model's row is that of never retraining. FOLDER keeps each
round, so a call that was cut short goes on.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import count, islice
from pathlib import Path

from regrasp.evaluation import intervals
from regrasp_runtime.alarms import UNKNOWN
from regrasp_sim.runner import cause_of
from regrasp_sim.seeding import Case, CasePool
from regrasp_sim.service import Service, serve

TRIALS = ("insert:tilted", "balance:shifted_load")
UNSEEN_SEED = 40
HEADER = (
    *("model", "new cause: unknown", "wrong cause", "right", "only earlier alarms", "no alarm"),
    *("recovered", "old causes: unknown", "recovered", "clean attempts with an alarm"),
)


@dataclass(frozen=True)
class Result:
    cause: str | None
    """What the attempt was set up for. An early recovery may avert it."""
    named: str | None
    success: bool
    false_alarms: int


@dataclass(frozen=True)
class Trial:
    scenario: str
    cause: str
    folder: Path

    @property
    def source(self) -> Path:
        return self.folder / self.scenario

    def exported(self, number: int) -> Path:
        return self.folder / f"model-{number}"

    def command(self, *arguments: object) -> dict:
        words = [Path(sys.executable).with_name("regrasp"), *map(str, arguments), "--json"]
        environment = os.environ | {"REGRASP_HOME": str(self.folder / "home")}
        done = subprocess.run(words, stdout=subprocess.PIPE, env=environment, check=False)
        if done.returncode:
            sys.exit(done.stdout.decode())
        return json.loads(done.stdout)

    def train(self, number: int) -> None:
        """The gates are left out: they would try the model on the cause that it has not seen."""
        self.command("run", self.source, "--until", "register")
        self.command("export", f"{self.scenario}/{number + 1}", self.exported(number))

    def begin(self, episodes: int) -> None:
        request = "--episodes", episodes, "--without", self.cause
        self.command("simulate", self.scenario, self.source, *request)
        self.train(0)

    def serve_and_retrain(self, number: int, attempts: int) -> None:
        clips = self.folder / f"clips-{number}"
        if not (summary := clips.with_suffix(".json")).exists():
            shutil.rmtree(clips, ignore_errors=True)
            request = "--serve", self.exported(number - 1), "--episodes", attempts, "--seed", number
            summary.write_text(json.dumps(self.command("simulate", self.scenario, clips, *request)))
        shutil.copytree(clips, self.source, dirs_exist_ok=True)
        self.train(number)

    def unseen_cases(self, each: int) -> list[Case]:
        """So many with the new cause, with the old ones, and set up to go well."""

        def first(pool: CasePool, is_wanted) -> list[Case]:
            cases = (Case(self.scenario, UNSEEN_SEED, index, pool) for index in count())
            return list(islice((case for case in cases if is_wanted(cause_of(case))), each))

        return [
            *first(CasePool.EVALUATION, lambda cause: cause == self.cause),
            *first(CasePool.EVALUATION, lambda cause: cause != self.cause),
            *first(CasePool.SERVICE, lambda cause: cause is None),
        ]

    def results(self, number: int, each: int) -> list[Result]:
        kept = self.folder / f"results-{number}-{each}.json"
        if not kept.exists():
            service, found = Service(self.exported(number), attended=False), []
            for case in self.unseen_cases(each):
                attempt = serve(service, case)
                cause, success = cause_of(case), attempt.rollout.ended_well
                found.append(asdict(Result(cause, attempt.named, success, attempt.false_alarms)))
            kept.write_text(json.dumps(found))
        return [Result(**result) for result in json.loads(kept.read_text())]


def share(cases: Sequence[bool]) -> str:
    found = intervals.share(cases)
    return f"{sum(cases)} of {len(cases)} ({found.low:.0%} to {found.high:.0%})" if found else ""


def row(name: str, cause: str, results: Sequence[Result]) -> tuple[str, ...]:
    new = [result for result in results if result.cause == cause]
    old = [result for result in results if result.cause not in (cause, None)]
    return (
        name,
        share([result.named == UNKNOWN for result in new]),
        str(sum(result.named not in (UNKNOWN, cause, None) for result in new)),
        share([result.named == cause for result in new]),
        str(sum(result.named is None and bool(result.false_alarms) for result in new)),
        str(sum(result.named is None and not result.false_alarms for result in new)),
        share([result.success for result in new]),
        str(sum(result.named == UNKNOWN for result in old)),
        share([result.success for result in old]),
        share([bool(result.false_alarms) for result in results if result.cause is None]),
    )


def show(cells: Sequence[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("trials", nargs="*", default=TRIALS)
    parser.add_argument("--episodes", type=int, default=60, help="for the first model")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--served", type=int, default=24, help="attempts in each round")
    parser.add_argument("--attempts", type=int, default=20, help="unseen ones of each kind")
    arguments = parser.parse_args()
    for name in arguments.trials:
        scenario, _, cause = name.partition(":")
        trial = Trial(scenario, cause, arguments.folder.absolute() / f"{scenario}-{cause}")
        print(f"\n{scenario}, without {cause}\n")
        show(HEADER)
        show(["---"] * len(HEADER))
        for number in range(arguments.rounds + 1):
            is_trained = trial.exported(number).exists()
            if not is_trained and number:
                trial.serve_and_retrain(number, arguments.served)
            elif not is_trained:
                trial.begin(arguments.episodes)
            title = f"after round {number}" if number else "never retrained"
            show(row(title, cause, trial.results(number, arguments.attempts)))


if __name__ == "__main__":
    main()
