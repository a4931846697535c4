"""Commands on models: train, predict, approve and export."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from regrasp.errors import RegraspError
from regrasp_jobs.cli.options import AsJson, HomePath, ModelName, path_or_uri
from regrasp_jobs.cli.output import ANSWER_IS_NO, Output, answering, clock_time

if TYPE_CHECKING:
    from regrasp.evaluation.gates import Gate
    from regrasp.evaluation.record import Evaluation


def predict(
    model: ModelName,
    logs: Annotated[
        list[Path],
        Argument(parser=path_or_uri, metavar="LOGS...", help="Logs, or folders of them."),
    ],
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Replay logs through a model. Each score rests only on what had arrived by then."""
    with answering(as_json) as output:
        import regrasp
        from regrasp.flow.profiles import require_logs
        from regrasp.progress import track

        loaded = regrasp.model(model, home)
        settings = loaded.profile.logs
        sources = [source for path in logs for source in require_logs(path, settings)]
        replayed, refused, rows = [], [], []
        for source in track(sources, "Replaying", len(sources)):
            try:
                prediction = loaded.predict(regrasp.read(source, settings))
            except RegraspError as error:
                refused.append({"name": source.name, "reason": str(error)})
                continue
            scores = {"time_ns": prediction.time_ns.tolist(), "value": prediction.score.tolist()}
            replayed.append({"name": source.name, "scores": scores, "alarms": prediction.alarms})
            for alarm in prediction.alarms:
                when, score = clock_time(alarm.time_ns), f"{alarm.score:.2f}"
                driven_by = ", ".join(alarm.channels)
                rows.append((source.name, when, score, alarm.cause, alarm.recovery, driven_by))
        output.json({"logs": replayed, "refused": refused})
        output.facts({"Logs": len(replayed), "Alarms": len(rows)})
        header = ("log", "time", "score", "cause", "recovery", "driven by")
        output.table("Alarms", header, rows, limit=None)
        output.table("Refused", ("log", "reason"), (list(each.values()) for each in refused))
        if not replayed:
            raise Exit(ANSWER_IS_NO)


def train(
    release: Annotated[
        str, Argument(help="A release, name@N. Or a model, name/N, to repeat its training.")
    ],
    seed: Annotated[
        int | None, Option(min=0, max=2**31 - 1, help="Default: the release's or the model's.")
    ] = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Train on a pin and register a new version. The same pin and settings give the same scores."""
    with answering(as_json) as output:
        from regrasp.flow.retrain import retrain
        from regrasp.home import Home

        training, repeated = retrain(Home.at(home), release, seed)
        entry = training.register()
        names = {"model": entry.reference, "release": entry.release}
        output.json(names | {"repeats": repeated})
        output.facts({name.title(): value for name, value in names.items()})
        show_scores(output, training.evaluate())
        if repeated:
            verdict = "the same as" if repeated.same_scores else "not those of"
            output.say(f"\nThe scores are {verdict} {repeated.model}.")
            if not repeated.same_code:
                output.warn([f"{repeated.model} was trained by another version of regrasp."])


def approve(
    model: ModelName,
    by: Annotated[str, Option(metavar="NAME", help="Who approves it.")],
    reason: Annotated[str, Option("--reason", "--why", help="Why, for the record.")] = "",
    rollback: Annotated[
        bool, Option("--rollback", help="Return to the champion before the present one.")
    ] = False,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Make a model that failed no gate the champion, and record who decided and why."""
    with answering(as_json) as output:
        from regrasp.flow import approval
        from regrasp.home import Home

        chosen = Home.at(home)
        reference = approval.champion_before(chosen, model) if rollback else model
        approved = approval.approve(chosen, reference, by, reason)
        output.json(approved)
        output.facts({"Champion": approved.model, "Replaces": approved.previous, "By": approved.by})
        show_gates(output, approved.gates)


def export(
    model: ModelName,
    out: Annotated[Path | None, Argument(help="A folder. Default: NAME-N here.")] = None,
    named_out: Annotated[Path | None, Option("--out", hidden=True)] = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Write a model as ONNX, with a streaming runtime that needs only NumPy and ONNX Runtime."""
    with answering(as_json) as output:
        import regrasp
        from regrasp.home import Home
        from regrasp.models.export import write_export
        from regrasp.registry.lookup import find_model

        entry = find_model(Home.at(home), model)
        folder = (out or named_out or Path(f"{entry.name}-{entry.version}")).absolute()
        write_export(regrasp.model(entry.reference, home), folder)
        output.json({"model": entry.reference, "path": folder})
        output.facts({"Model": entry.reference, "Folder": folder})


def show_gates(output: Output, gates: Sequence["Gate"]) -> None:
    rows = ((gate.name, gate.verdict, gate.detail) for gate in gates)
    output.table("Gates", ("gate", "result", "detail"), rows)


def show_scores(output: Output, evaluation: "Evaluation") -> None:
    from regrasp.evaluation.summary import summary

    for table in summary(evaluation):
        output.table(table.title, table.header, table.rows)
    output.warn(evaluation.warnings)
