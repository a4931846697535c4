"""All the commands, as `regrasp --help` groups them."""

import os
from collections.abc import Callable
from typing import Annotated

from typer import Exit, Option, Typer

from regrasp_jobs.cli import audit, flow, logs, models, sharing
from regrasp_jobs.cli.compare import compare, list_models
from regrasp_jobs.cli.dataset import dataset, gc
from regrasp_jobs.cli.demo import demo
from regrasp_jobs.cli.evaluate import evaluate
from regrasp_jobs.cli.fleet import fleet
from regrasp_jobs.cli.history import history
from regrasp_jobs.cli.options import HomePath
from regrasp_jobs.cli.query import query
from regrasp_jobs.cli.review import review, view
from regrasp_jobs.cli.service import service
from regrasp_jobs.cli.simulate import simulate

PANELS: dict[str, tuple[Callable[..., None], ...]] = {
    "Logs": (logs.inspect, logs.init, simulate, logs.redact),
    "The flow": (demo, flow.run, flow.check, flow.status, flow.ui, fleet, service),
    "Labels": (view, history),
    "Models": (models.train, models.predict, evaluate, compare, models.approve, models.export),
    "Audit": (audit.trace, audit.verify, audit.audit, audit.erase),
    "Releases": (query, sharing.pack, sharing.unpack, gc),
}

app = Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for panel, commands in PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.command("models", rich_help_panel="Models")(list_models)
app.add_typer(review, name="review", rich_help_panel="Labels")
app.add_typer(dataset, name="dataset", rich_help_panel="Releases")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"regrasp {version('regrasp')}")
        raise Exit


@app.callback()
def regrasp(
    home: HomePath = None,
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """From raw robot logs to failure-recovery models that can be traced."""
    if home:
        os.environ["REGRASP_HOME"] = str(home)
