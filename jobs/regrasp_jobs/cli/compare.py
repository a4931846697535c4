"""The commands that say which model is better: list them, and compare two."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from regrasp.core.units import counted
from regrasp_jobs.cli.options import AsJson, HomePath, ModelName, open_home
from regrasp_jobs.cli.output import Output, answering

if TYPE_CHECKING:
    from regrasp.flow.compare import Changes, ModelComparison
    from regrasp.flow.standings import ListedModel
    from regrasp.flow.unseen import LeftOut

LISTED_MEASURES = ("auroc", "caught", "noticed", "named", "false_alarm_share")


def list_models(
    name: Annotated[str | None, Argument(help="One profile or dataset. Default: all.")] = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """List the models with their standing, and their scores by the test set that gave them."""
    with answering(as_json) as output:
        from regrasp.core.records import group_by
        from regrasp.flow import standings

        chosen = open_home(home)
        listing = standings.list_models(chosen, name)
        output.json(listing)
        if not listing.models:
            of_name = f" of {name}" if name else ""
            output.say(f"{chosen.path} has no model{of_name}. Train one with `regrasp run LOGS`.")
        scored = (listed for listed in listing.models if listed.scores)
        test_sets = group_by(scored, lambda listed: listed.scores and listed.scores.test_set)
        titles = {key: f"test set {number}" for number, key in enumerate(test_sets, 1)}
        rows = [
            (
                *(listed.model, _standing(listed), listed.release),
                f"{listed.registered_at:%Y-%m-%d %H:%M}",
                titles[listed.scores.test_set] if listed.scores else "no scores",
            )
            for listed in listing.models
        ]
        output.table(
            "Models", ("model", "standing", "release", "made, UTC", "scored on"), rows, None
        )
        for key, together in test_sets.items():
            _show_test_set(output, titles[key].capitalize(), together)
        if len(test_sets) > 1:
            earlier, later = (together[-1].model for together in list(test_sets.values())[-2:])
            output.say(
                "\nScores from different test sets cannot be compared. To score two models on the "
                f"same episodes: regrasp compare {earlier} {later}",
                "yellow",
            )
        output.warn(listing.warnings)


def _standing(listed: "ListedModel") -> str:
    from regrasp.flow.standings import DELETED, ERASED

    also = {DELETED: listed.is_deleted, ERASED: listed.is_of_erased_data}
    return ", ".join(dict.fromkeys([listed.standing, *filter(also.get, also)]))


def _show_test_set(output: Output, title: str, models: Sequence["ListedModel"]) -> None:
    from regrasp.evaluation.summary import MEASURES, cell

    scores = {listed.model: listed.scores for listed in models if listed.scores}
    first = scores[models[0].model]
    title += f": {counted(first.episodes, 'episode')}, {counted(first.overall.failures, 'failure')}"
    if causes := first.failures_by_cause:
        title += f" ({', '.join(f'{count} {cause}' for cause, count in causes.items())})"
    fields = [field for field in LISTED_MEASURES if getattr(first.overall, field)]
    rows = (
        (model, *(cell(getattr(own.overall, field), MEASURES[field][1]) for field in fields))
        for model, own in scores.items()
    )
    output.table(title, ("model", *(MEASURES[field][0] for field in fields)), rows, limit=None)


def compare(
    a: ModelName,
    b: ModelName,
    on: Annotated[
        str | None, Option(metavar="PIN", help="The release to score on. Default: both models'.")
    ] = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Score two models on the episodes that neither saw, and show what differs between them."""
    with answering(as_json) as output:
        from regrasp.flow.compare import compare

        found = compare(open_home(home), a, b, on)
        output.json(found)
        by_release = Counter(episode.release for episode in found.episodes)
        sources = (f"{count:,} by the labels of {pin}" for pin, count in by_release.items())
        unseen = f"{len(found.episodes):,} that neither model saw"
        output.facts({"Episodes": unseen, "Judged": ", and ".join(sources)})
        _show_figures(output, found)
        _show_disagreements(output, found)
        show_left_out(output, found.left_out)
        _show_changes(output, found.changes, (found.a, found.b))
        output.say()
        output.warn(found.warnings)
        output.facts({"Verdict": found.verdict})


def show_left_out(output: Output, left_out: Sequence["LeftOut"]) -> None:
    rows = ((own.release, own.episodes, f"{own.why} {own.example or ''}") for own in left_out)
    output.table("Left out", ("release", "episodes", "why"), rows)


def _show_figures(output: Output, found: "ModelComparison") -> None:
    from regrasp.evaluation.summary import MEASURES, cell
    from regrasp.flow.compare import CANNOT_TELL

    rows, names = [], {"a": found.a, "b": found.b}
    for field, figure in found.figures.items():
        name, style = MEASURES[field]
        difference = cell(figure.difference, f"+z{style.lstrip('+')}")
        better = names.get(figure.verdict, figure.verdict)
        if better == CANNOT_TELL and not figure.difference:
            difference = "too few cases"
        rows.append((name, cell(figure.a, style), cell(figure.b, style), difference, better))
    header = ("measure", found.a, found.b, f"{found.b} less {found.a}", "better")
    output.table("On the same episodes (95% intervals; the difference's is paired)", header, rows)


def _show_disagreements(output: Output, found: "ModelComparison") -> None:
    names = {"a": found.a, "b": found.b, None: "neither"}
    rows = [
        (
            *(own.log, own.episode_id, "" if own.onset_s is None else f"{own.onset_s:.1f}"),
            *(own.truth, own.a, own.b, names[own.better]),
        )
        for own in sorted(found.disagreements, key=lambda own: own.better is None)
    ]
    wins = Counter(names[own.better] for own in found.disagreements)
    title = ", ".join(f"{name} did better in {wins[name]}" for name in names.values())
    header = ("log", "episode", "onset, s", "labelled", found.a, found.b, "better")
    output.table(f"Where they disagree: {title}", header, rows)
    if not rows:
        output.say("\nThey agree on every failure, and on every execution without one.")


def _show_changes(output: Output, changes: "Changes", names: tuple[str, str]) -> None:
    data = changes.data
    kinds: dict[str, Sequence[object]] = {
        "episodes added": data.added,
        "episodes removed": data.removed,
        "labels changed": data.labels,
        "splits or groups changed": data.splits,
        "stored tables of a log changed": data.data,
        "logs erased": data.erased,
    }
    rows = [(kind, len(found)) for kind, found in kinds.items() if found]
    title = f"Data that changed, which `regrasp dataset diff {data.a} {data.b}` lists"
    output.table(title, ("what", "count"), rows)
    output.table("Settings that changed", ("key", *names), map(astuple, changes.settings))
    output.table("Code that changed", ("what", *names), map(astuple, changes.code))
    parts = {"data": rows, "settings": changes.settings, "code": changes.code}
    if same := [part for part, changed in parts.items() if not changed]:
        output.say(f"\nThe same for both: {', '.join(same)}.")
