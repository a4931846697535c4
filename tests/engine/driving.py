"""Drive the engine without Dagster."""

from regrasp.engine import compute
from regrasp.engine.data import RunOptions
from regrasp.engine.run import Run


def run_steps(folder, *names, **options):
    """The tally of the last."""
    run = Run(folder)
    return [run.step(name, RunOptions(**options)) for name in names][-1]


def work_in_this_process(monkeypatch):
    """So that a test's patches reach the work."""
    monkeypatch.setattr(
        compute, "as_completed", lambda work, items, _: ((n, work(x)) for n, x in enumerate(items))
    )
