"""The command that goes from nothing to a scored model, with a simulated robot."""

import shlex
import shutil
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from regrasp.core.errors import RegraspError
from regrasp.core.progress import announced, notify, track
from regrasp_jobs.cli.flow import run_logs
from regrasp_jobs.cli.options import AsJson, HomePath
from regrasp_jobs.cli.output import Output, answering
from regrasp_jobs.cli.scenarios import scenario_named

if TYPE_CHECKING:
    from regrasp_sim.demo import DemoResults

STAGES = 3
WIDTH = 100


def demo(
    folder: Annotated[Path, Argument(help="Where the logs and the page go.")] = Path("demo"),
    scenario: Annotated[str, Option(help="What the simulated robot does.")] = "insert",
    episodes: Annotated[int, Option(help="How many attempts to record as logs.")] = 60,
    attempts: Annotated[int, Option(help="How many new attempts to score the model on.")] = 24,
    seed: Annotated[int, Option(help="Chooses both kinds of attempt.")] = 0,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Do `simulate`, `run` and `evaluate --scenario` in turn, and write a page of the results."""
    with answering(as_json) as output, scenario_named(home, scenario) as scenario:
        from regrasp.engine import compute
        from regrasp_sim.simulate import check_request, simulate

        def spread(work: Any, cases: Any) -> Any:
            return track(compute.spread(work, cases), "Simulating", episodes)

        check_request(scenario, attempts, seed)
        logs, page = folder / scenario, folder / f"{scenario}.html"
        with _stage(1, f"Recording {episodes} simulated attempts in {logs}"):
            simulate(scenario, logs, episodes, seed, spread)
        with _stage(2, "From the logs to a release, a model and its gates"):
            own, outcome, _ = run_logs(logs, None, None, home, "gate", accept_missing=False)

        from regrasp.evaluation.closed_loop import RolloutOptions
        from regrasp.flow import steps
        from regrasp.flow.rival import forest_rival
        from regrasp.flow.status import status_of
        from regrasp.registry.lookup import open_registry
        from regrasp.storage.stored import write_whole
        from regrasp_sim.closed_loop import compare
        from regrasp_sim.demo import DemoResults, render_demo, replays

        status, entry = status_of(outcome.results), outcome.made(steps.REGISTRATION)
        evaluation, screening = outcome.made(steps.EVALUATION), outcome.made(steps.SCREENING)
        if not (entry and evaluation and screening and status.report):
            why = status.why_no_model or " ".join(status.failed_checks)
            raise RegraspError(f"{logs} gave no model. {why} Ask for more --episodes.")
        with _stage(3, f"Recovering from {attempts} new failures"):
            model = open_registry(own.home).load(entry)
            rival = partial(forest_rival, own.home, entry, model)
            scores = compare(scenario, model, rival, attempts, seed, RolloutOptions())
            shown = replays(model, scores, seed)
        results = DemoResults(
            episodes=status.episodes,
            model=entry.reference,
            report=status.report,
            evaluation=evaluation,
            screening=screening,
            scores=scores,
            next_steps=_next_steps(entry.reference, home),
        )
        write_whole(page, render_demo(results, shown, page).encode())
        names = {"model": entry.reference, "release": entry.release, "gates": screening.gates}
        paths = {"page": page.absolute(), "report": status.report}
        output.json(names | paths | evaluation.model_dump(mode="json") | vars(scores))
        _show(output, results, page)


@contextmanager
def _stage(number: int, text: str) -> Iterator[None]:
    """A line that stays, on a terminal too."""
    line = f"{number}/{STAGES} {text}"
    if sys.stderr.isatty():
        notify(line)
    with announced(line):
        yield


def _next_steps(model: str, home: Path | None) -> dict[str, str]:
    """Commands as they can be typed, also where the environment is not activated."""
    program = Path(sys.executable).with_name("regrasp")
    if program.is_relative_to(Path.cwd()):
        program = program.relative_to(Path.cwd())
    typed = "regrasp" if shutil.which("regrasp") else str(program)
    steps = {
        ("ui",): "this run in Dagster, and the model in MLflow",
        ("trace", model): "the episodes that the model learned from",
        ("run", "path/to/logs"): "the same with your own logs",
    }
    options = ("--home", str(home)) if home else ()
    return {shlex.join([typed, *words, *options]): purpose for words, purpose in steps.items()}


def _show(output: Output, results: "DemoResults", page: Path) -> None:
    gates = results.screening.gates
    output.say(f"\n{results.model}, from {results.episodes} episodes. All is simulated.", "bold")
    for table in results.headline_tables():
        output.table(table.title, table.header, table.rows)
    passed = ", ".join(gate.name for gate in gates if gate.passed) or "none"
    tone = "green" if results.screening.is_candidate else "yellow"
    output.say(f"\nGates: {results.gates_in_words}", f"bold {tone}")
    output.say(textwrap.fill(f"Passed: {passed}.", WIDTH))
    for gate in (gate for gate in gates if not gate.passed):
        output.say(textwrap.fill(f"{gate.name}: {gate.verdict}. {gate.detail}", WIDTH), "yellow")
    output.say()
    output.facts({"Open in a browser": page.absolute().as_uri(), **results.next_steps})
