"""Drive the engine without Dagster."""

from regrasp.engine import compute
from regrasp.engine.data import RunOptions
from regrasp.engine.run import Run
from regrasp.flow.profiles import folder_for, set_up_profile
from regrasp.releases.step import RELEASE
from regrasp.storage.home import Home


def run_steps(folder, *names, **options):
    """The tally of the last."""
    run = Run(folder)
    return [run.step(name, RunOptions(**options)) for name in names][-1]


def released(logs, home):
    """The pin that `regrasp run --until release` would make, for a fraction of its cost."""
    folder, _ = set_up_profile(folder_for(Home.at(home), logs, None), logs, None)
    run = Run(folder)
    for step in run.graph.until("release"):
        run.step(step.name)
    return run.results.summary(RELEASE).pin


def work_in_this_process(monkeypatch):
    """So that a test's patches reach the work."""
    monkeypatch.setattr(
        compute, "as_completed", lambda work, items, _: ((n, work(x)) for n, x in enumerate(items))
    )
