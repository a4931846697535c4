"""The command that scores a model: on unseen episodes, by cross-validation or in closed loop."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

from typer import Option

from regrasp.core.errors import UsageError
from regrasp.core.progress import activity
from regrasp_jobs.cli.compare import show_left_out
from regrasp_jobs.cli.models import show_scores
from regrasp_jobs.cli.options import AsJson, HomePath, ModelName, open_home
from regrasp_jobs.cli.output import answering

if TYPE_CHECKING:
    from regrasp.evaluation.record import Evaluation
    from regrasp.registry.provenance import Registered
    from regrasp.storage.home import Home

LOOP = "Closed loop"


def evaluate(
    model: ModelName,
    on: Annotated[
        str | None,
        Option(metavar="PIN", help="Score instead on the episodes of a release that it never saw."),
    ] = None,
    folds: Annotated[
        int | None,
        Option(min=2, help="Cross-validate by group instead: train and score this many times."),
    ] = None,
    scenario: Annotated[
        str | None,
        Option(
            help="Also run the model in this scenario: a name, or FILE.py.", rich_help_panel=LOOP
        ),
    ] = None,
    episodes: Annotated[
        int, Option(help="How many attempts that meet a failure.", rich_help_panel=LOOP)
    ] = 200,
    seed: Annotated[int, Option(help="Chooses the attempts.", rich_help_panel=LOOP)] = 0,
    motion: Annotated[
        bool, Option("--motion", help="Follow the model's own motions.", rich_help_panel=LOOP)
    ] = False,
    without: Annotated[
        list[str] | None,
        Option(metavar="STREAM", help="Withhold a stream; * is a wildcard.", rich_help_panel=LOOP),
    ] = None,
    save: Annotated[
        Path | None,
        Option(help="Add the attempts to this folder of simulated logs.", rich_help_panel=LOOP),
    ] = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Show a model's held-out scores beside baselines, and with --scenario how well it recovers."""
    with answering(as_json) as output:
        if not scenario and (motion or without or save):
            raise UsageError("--motion, --without and --save need a --scenario.")
        if on and (folds or scenario):
            raise UsageError(
                "--on goes with neither --folds nor --scenario. Ask for one at a time."
            )
        from regrasp.evaluation.summary import details
        from regrasp.models.card import never_learned
        from regrasp.registry.lookup import find_model, open_registry

        chosen = open_home(home)
        registered = find_model(chosen, model)
        names = {"model": registered.reference, "release": registered.release}
        left_out, scored = [], {}
        with activity("Scoring" if on or folds else "Reading the scores"):
            registry = open_registry(chosen)
            card = registry.card(registered)
            if on:
                from regrasp.flow.unseen import evaluate_on

                evaluation, unseen = evaluate_on(chosen, registered, on)
                names["on"], left_out = unseen.release.pin, unseen.left_out
                episodes_scored = [episode.episode_id for episode in unseen.episodes]
                scored = {"episodes": episodes_scored, "left_out": left_out}
            elif folds:
                evaluation = _cross_validated(chosen, registered, folds)
            else:
                stored = registry.evaluation(registered)
                evaluation = _with_own_names(chosen, registered.release, stored)
                # The cards of earlier versions do not say this themselves.
                unlearned = never_learned(stored.failures_by_cause, card.failures_by_cause)
                limits = tuple(dict.fromkeys([*unlearned, *card.limits]))
                card = card.model_copy(update={"limits": limits})
        answer = names | evaluation.model_dump(mode="json") | scored | {"card": card}
        if scenario:
            from regrasp.evaluation.closed_loop import RolloutOptions
            from regrasp.flow.rival import in_closed_loop

            options = RolloutOptions(with_motion=motion, without=tuple(without or ()), save=save)
            scores = in_closed_loop(chosen, registered, scenario, episodes, seed, options)
            answer, tables = answer | vars(scores), scores.tables()
        output.json(answer)
        output.facts({name.title(): value for name, value in names.items()})
        if not scenario:
            show_left_out(output, left_out)
            show_scores(output, evaluation)
            output.warn(() if on or folds else card.limits)
            tables = details(evaluation)
        for table in tables:
            output.table(table.title, table.header, table.rows, limit=None)


def _with_own_names(home: "Home", pin: str, evaluation: "Evaluation") -> "Evaluation":
    from regrasp.align.examples import Examples
    from regrasp.evaluation.record import group_tags, with_groups_named
    from regrasp.storage.release import find_release

    tags = group_tags(Examples.of(find_release(home, pin), ["test"]).episodes)
    return with_groups_named(evaluation, {tag: group for group, tag in tags.items()})


def _cross_validated(home: "Home", registered: "Registered", folds: int) -> "Evaluation":
    from regrasp.core.records import Split
    from regrasp.evaluation.evaluate import cross_validate
    from regrasp.flow.retrain import training_of
    from regrasp.models.examples import ReleaseExamples

    training = training_of(home, registered)
    examples = ReleaseExamples.of(training.release, get_args(Split))
    return cross_validate(examples, training.profile, folds, training.fit)
