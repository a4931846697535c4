"""What the demo found, and its page."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from regrasp.evaluation.closed_loop import RolloutOptions
from regrasp.evaluation.gates import LIMITS
from regrasp.evaluation.record import Evaluation
from regrasp.evaluation.summary import MEASURES, TextTable, cell, summary
from regrasp.models.model import Model
from regrasp.registry.history import Screening
from regrasp.report.page import render_page
from regrasp_sim.closed_loop import cases_for, under_model
from regrasp_sim.fitted import fit_for
from regrasp_sim.policy import ReferencePolicy
from regrasp_sim.replay import STEP_S, Replay, replay
from regrasp_sim.scenarios import load_scenario
from regrasp_sim.scores import ClosedLoopScores
from regrasp_sim.seeding import CasePool

HEADLINE = ("caught", "named", "false_alarms_per_hour", "alarms_outside_per_hour")


@dataclass(frozen=True)
class DemoResults:
    episodes: int
    model: str
    report: Path
    evaluation: Evaluation
    screening: Screening
    scores: ClosedLoopScores
    next_steps: dict[str, str]
    """Commands, and what each shows."""

    def successes(self, policy: str) -> int:
        return round(self.scores.success[policy] * self.scores.attempts)

    @property
    def beats_fixed(self) -> bool:
        """Whether the model's whole interval lies above that of the best fixed recovery."""
        ours, fixed = (self.scores.success_intervals[name] for name in ("model", "best_fixed"))
        return bool(ours and fixed and ours.low > fixed.high)

    @property
    def gates_in_words(self) -> str:
        verdicts = Counter(gate.verdict for gate in self.screening.gates)
        words = f"{verdicts['passed']} passed, {verdicts['failed']} failed"
        untested = len(self.screening.untested)
        return f"{words}, {untested} not evaluated" if untested else words

    def headline_tables(self) -> list[TextTable]:
        """The chief held-out scores beside the forest's, and the recovery of each policy."""
        names, tables = [MEASURES[field][0] for field in HEADLINE], []
        for table in summary(self.evaluation)[:1]:
            rows = tuple(row[:3] for row in table.rows if row[0] in names)
            tables.append(TextTable(table.title, table.header[:3], rows))
        return [*tables, self.scores.after_failures()]


def replays(model: Model, scores: ClosedLoopScores, seed: int) -> dict[str, tuple[Replay, Replay]]:
    """The first scored attempt of each cause, under the model and under the best fixed recovery."""
    scenario = load_scenario(scores.scenario)
    fit = fit_for(scenario.name, model.profile)
    count = min(len(scenario.deck), scores.attempts)
    cases = cases_for(scores.scenario, count, seed, CasePool.EVALUATION, fit)
    ours = under_model(model, cases, RolloutOptions(), replay)
    always = ReferencePolicy(scenario.reaction_s, otherwise=scores.best_fixed)
    fixed = [replay(case, always) for case in cases]
    return {str(pair[1].rollout.cause): pair for pair in zip(ours, fixed, strict=True)}


def render_demo(results: DemoResults, shown: dict[str, tuple[Replay, Replay]], page: Path) -> str:
    """The page that is to be stored at this path. It links to the run's report from there."""
    scores, held_out = results.scores, results.evaluation.against_labels
    return render_page(
        "templates/demo.html",
        package="regrasp_sim",
        results=results,
        scores=scores,
        overall=held_out.model.overall if held_out else None,
        held_out=summary(results.evaluation),
        cell=cell,
        limits={limit.key: name for name, limit in LIMITS.items()},
        replays=shown,
        step_s=STEP_S,
        limit_n=load_scenario(scores.scenario).limits.max_force_n,
        report=quote(Path(os.path.relpath(results.report, page.parent)).as_posix()),
    )
