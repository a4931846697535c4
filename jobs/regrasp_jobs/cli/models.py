"""Commands on models: train, predict, approve and export."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, prompt

from regrasp.core.errors import RegraspError
from regrasp_jobs.cli.options import AsJson, HomePath, ModelName, open_home, path_or_uri
from regrasp_jobs.cli.output import ANSWER_IS_NO, Output, answering, clock_time

if TYPE_CHECKING:
    from regrasp.evaluation.gates import Gate
    from regrasp.evaluation.record import Evaluation
    from regrasp.models.card import Card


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
        from regrasp.core.progress import track
        from regrasp.ingest.scan import logs_to_replay

        loaded = regrasp.model(model, home)
        settings = loaded.profile.logs
        sources = [source for path in logs for source in logs_to_replay(path, settings)]
        if loaded.vision:
            # Without its weights the model can score no log, and none of them is at fault.
            loaded.vision.backbone()
        replayed, refused, rows, blind = [], [], [], []
        for source in track(sources, "Replaying", len(sources)):
            try:
                prediction = loaded.predict(regrasp.read(source, settings))
            except RegraspError as error:
                refused.append({"name": source.name, "reason": str(error)})
                continue
            scores = {"time_ns": prediction.time_ns.tolist(), "value": prediction.score.tolist()}
            found = {"alarms": prediction.alarms, "blind": prediction.blind}
            replayed.append({"name": source.name, "scores": scores, **found})
            for span in prediction.blind:
                start, end = clock_time(span.start_ns), clock_time(span.end_ns)
                blind.append((source.name, span.stream, start, end, span.reason))
            for alarm in prediction.alarms:
                when, score = clock_time(alarm.time_ns), f"{alarm.score:.2f}"
                driven_by = "\n".join([", ".join(alarm.channels), *map(str, alarm.regions)])
                rows.append((source.name, when, score, alarm.cause, alarm.recovery, driven_by))
        threshold = loaded.card.threshold.score
        output.json({"threshold": threshold, "logs": replayed, "refused": refused})
        counts: dict[str, object] = {"Logs": len(replayed), "Alarms": len(rows)}
        output.facts(counts | {"Blind spans": len(blind) or None, "Refused": len(refused) or None})
        header = ("log", "time", "score", "cause", "recovery", "driven by")
        output.table("Alarms", header, rows, limit=None)
        output.table(
            "Blind: a failure here may have been missed",
            ("log", "stream", "from", "to", "reason"),
            blind,
        )
        output.table("Refused", ("log", "reason"), (list(refusal.values()) for refusal in refused))
        if not replayed:
            raise Exit(ANSWER_IS_NO)


def train(
    release: Annotated[
        str, Argument(help="A release, name@N. Or a model, name/N, to repeat its training.")
    ],
    seed: Annotated[
        int | None, Option(min=0, max=2**31 - 1, help="Default: the release's or the model's.")
    ] = None,
    model: Annotated[
        str | None,
        Option(metavar="NAME", help="Your own model: its name, FILE.py:CLASS or MODULE:CLASS."),
    ] = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Train on a pin and register a new version. The same pin and settings give the same scores."""
    with answering(as_json) as output:
        from regrasp.flow.gate import last_screening
        from regrasp.flow.retrain import retrain

        training, repeated = retrain(open_home(home), release, seed, model)
        entry = training.register()
        screening = last_screening(open_home(home), entry)
        gates = screening.gates if screening else ()
        names = {"model": entry.reference, "release": entry.release}
        compared = training.card().candidates
        output.json(names | {"repeats": repeated, "compared": compared, "gates": gates})
        output.facts({name.title(): value for name, value in names.items()})
        show_card(output, training.card())
        show_scores(output, training.evaluate())
        show_gates(output, gates)
        if repeated:
            verdict = "the same as" if repeated.same_scores else "not those of"
            output.say(f"\nThe scores are {verdict} {repeated.model}.")
            if not repeated.same_code:
                output.warn([f"{repeated.model} was trained by another version of regrasp."])


def approve(
    model: ModelName,
    by: Annotated[str, Option(metavar="NAME", help="Who approves it.")],
    reason: Annotated[
        str, Option(help="Why, for the record. Needed if a gate was not evaluated.")
    ] = "",
    rollback: Annotated[
        bool, Option("--rollback", help="Return to the champion before the present one.")
    ] = False,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Run a model's gates again, make it the champion, and record who decided and why."""
    with answering(as_json) as output:
        from regrasp.flow import approval

        chosen = open_home(home)
        reference = approval.champion_before(chosen, model) if rollback else model
        ask = _ask if sys.stdin and sys.stdin.isatty() and not as_json else None
        approved = approval.approve(chosen, reference, by, reason, ask)
        output.json(approved)
        output.facts({"Champion": approved.model, "Replaces": approved.previous, "By": approved.by})
        show_gates(output, approved.gates)


def export(
    model: Annotated[
        str, Argument(help="A model, name/N. A name alone is its champion, or else its newest.")
    ],
    out: Annotated[Path | None, Argument(help="A folder. Default: NAME-N here.")] = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Write a model as ONNX, with a streaming runtime that needs only NumPy and ONNX Runtime."""
    with answering(as_json) as output:
        import regrasp
        from regrasp.audit.exported_models import note_export
        from regrasp.models.export import write_export
        from regrasp.registry.history import caution_about, history_of
        from regrasp.registry.lookup import model_to_ship
        from regrasp_runtime.manifest import Identity

        chosen = open_home(home)
        entry = model_to_ship(chosen, model)
        caution = caution_about(history_of(chosen.folder(entry.name)), entry.reference)
        folder = (out or Path(f"{entry.name}-{entry.version}")).absolute()
        identity = Identity(entry.reference, entry.release, entry.digest)
        manifest = write_export(regrasp.model(entry.reference, home), folder, identity)
        unrecorded = note_export(chosen, folder, manifest)
        output.json({**vars(identity), "path": folder, "caution": caution})
        output.facts({"Model": entry.reference, "Release": entry.release, "Folder": folder})
        output.warn(list(filter(None, (caution, unrecorded))))


def _ask(question: str) -> str:
    return str(prompt(question, default="", show_default=False, prompt_suffix=" ", err=True))


def show_card(output: Output, card: "Card") -> None:
    from regrasp.evaluation.summary import comparison_table

    table = comparison_table(card)
    output.table(table.title, table.header, table.rows)
    output.warn(card.limits)


def show_gates(output: Output, gates: Sequence["Gate"]) -> None:
    rows = ((gate.name, gate.verdict, gate.detail) for gate in gates)
    output.table("Gates", ("gate", "result", "detail"), rows)


def show_scores(output: Output, evaluation: "Evaluation") -> None:
    from regrasp.evaluation.summary import summary

    for table in summary(evaluation):
        output.table(table.title, table.header, table.rows)
    output.warn(evaluation.warnings)
