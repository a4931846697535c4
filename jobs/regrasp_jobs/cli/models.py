"""Commands on models: predict, evaluate and trace."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

from typer import Argument, Exit, Option

from regrasp.errors import RegraspError, UsageError
from regrasp_jobs.cli.options import AsJson, HomePath, ModelName
from regrasp_jobs.cli.output import ANSWER_IS_NO, Output, answering, clock_time

if TYPE_CHECKING:
    from regrasp.learn.evaluation.record import Evaluation


def predict(
    model: ModelName,
    logs: Annotated[list[Path], Argument(help="Logs, or folders of them.")],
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


def evaluate(
    model: ModelName,
    folds: Annotated[
        int | None,
        Option(min=2, help="Cross-validate by group instead: train and score this many times."),
    ] = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Show a model's held-out scores, beside a random forest and elapsed time alone."""
    with answering(as_json) as output:
        from regrasp.home import Home
        from regrasp.learn.evaluation.summary import details
        from regrasp.learn.lookup import find_model, open_registry

        chosen = Home.at(home)
        registered = find_model(chosen, model)
        registry = open_registry(chosen)
        if folds:
            from regrasp.lake.examples import Examples
            from regrasp.lake.release import open_release
            from regrasp.learn.evaluation.evaluate import cross_validate
            from regrasp.records import Split

            examples = Examples.of(open_release(chosen, registered.release), get_args(Split))
            evaluation = cross_validate(examples, registry.load(registered).profile, folds)
        else:
            evaluation = registry.evaluation(registered)
        names = {"model": f"{registered.name}/{registered.version}", "release": registered.release}
        output.json(names | evaluation.model_dump(mode="json"))
        output.facts({name.title(): value for name, value in names.items()})
        show_scores(output, evaluation)
        for table in details(evaluation):
            output.table(table.title, table.header, table.rows, limit=None)


def trace(
    model: Annotated[str | None, Argument(help="A model: name/N or name/champion.")] = None,
    log: Annotated[Path | None, Option(help="Trace this log forward instead.")] = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Trace a model back to its episodes, or a log to the releases and models that used it."""
    with answering(as_json) as output:
        from regrasp.audit.trace import trace_log, trace_model
        from regrasp.home import Home

        if model and not log:
            found = trace_model(Home.at(home), model)
            output.json(found)
            splits = Counter(episode["split"] for episode in found.episodes)
            output.facts(
                {
                    "Model": found.model,
                    "Release": found.release,
                    "Digest": found.digest,
                    "Code": found.code_version,
                    "Seed": found.seed,
                    "Episodes": ", ".join(f"{count} {name}" for name, count in splits.items()),
                }
            )
            rows = [
                (
                    row["id"],
                    row["split"],
                    row["log"],
                    clock_time(row["start_ns"]),
                    row["sha256"][:12],
                )
                for row in found.episodes
            ]
            output.table("Episodes", ("episode", "split", "log", "start", "SHA-256"), rows)
        elif log and not model:
            used = trace_log(Home.at(home), log)
            output.json(used)
            releases, models = ", ".join(used.releases), ", ".join(used.models)
            output.facts({"Log": log, "Releases": releases or "none", "Models": models or "none"})
            columns = ("release", "id", "split", "log")
            output.table("Episodes", columns, ([row[c] for c in columns] for row in used.episodes))
            if not used.releases:
                raise Exit(ANSWER_IS_NO)
        else:
            raise UsageError("Give either a model, such as kitting/1, or --log FILE.")


def show_scores(output: Output, evaluation: "Evaluation") -> None:
    from regrasp.learn.evaluation.summary import summary

    for table in summary(evaluation):
        output.table(table.title, table.header, table.rows)
    output.warn(evaluation.warnings)
