"""Commands for looking at episodes: review push, review pull and view."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from regrasp.core.errors import UsageError, list_choices
from regrasp.core.progress import activity
from regrasp_jobs.cli.options import AsJson, HomePath, OnlyProfile, open_home
from regrasp_jobs.cli.output import answering

if TYPE_CHECKING:
    from regrasp.review.studio import Studio
    from regrasp.storage.home import ProfileFolder

review = Typer(no_args_is_help=True, help="Have people correct the doubtful labels.")

Sheet = Annotated[
    Path | None,
    Option("--csv", help="A spreadsheet. Default: LABEL_STUDIO_URL if set, else NAME-review.csv."),
]


@review.command()
def push(
    name: OnlyProfile = None,
    episodes: Annotated[int, Option(min=1, help="How many.")] = 20,
    second_opinion: Annotated[
        bool, Option("--second-opinion", help="Send those that one person has reviewed.")
    ] = False,
    csv: Sheet = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Send the episodes whose labels are most in doubt, pre-labelled. Alarms go first."""
    with answering(as_json) as output:
        from regrasp.engine.results import Results
        from regrasp.review import round_trip
        from regrasp.review.sheet import require_new

        folder = open_home(home).only(name)
        to = _counterpart(folder, csv)
        with folder.lock().after(lambda: require_new(to) if isinstance(to, Path) else None):
            results = Results(folder)
            sent, place = round_trip.push(results, episodes, to, second_opinion=second_opinion)
        output.json({"episodes": sent, "place": place or None})
        rows = (
            (one.log, "alarm" if one.alarms else "disputed" if one.disputed else f"{one.doubt:.0%}")
            for one in sent
        )
        output.table("Sent", ("episode", "doubt"), rows)
        output.say(f"\nReview them at {place}" if sent else "No episode is waiting for a review.")


@review.command()
def pull(
    name: OnlyProfile = None,
    csv: Sheet = None,
    by: Annotated[
        str | None, Option(metavar="NAME", help="Sign every unsigned episode of the spreadsheet.")
    ] = None,
    again: Annotated[
        bool, Option("--again", help="Let an old spreadsheet replace its reviewers' later reviews.")
    ] = False,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Bring back the reviews, for the next run to release. Pulling twice does no harm."""
    with answering(as_json) as output:
        from regrasp.engine.results import Results
        from regrasp.review.polling import pull_studio
        from regrasp.review.round_trip import placement_of, pull_sheet, reviewers_of
        from regrasp.review.verdicts import agreement_of

        folder = open_home(home).only(name)
        source = _counterpart(folder, csv)
        if isinstance(source, Path) and not source.is_file():
            raise UsageError(f"{source}: no such file. Name the reviewed spreadsheet with --csv.")
        with folder.lock():
            results = Results(folder)
            if isinstance(source, Path):
                changes = pull_sheet(results, source, by, again=again)
            else:
                changes = pull_studio(folder, source)
            placement, reviewers = placement_of(results), reviewers_of(folder)
        agreement, warnings = agreement_of(placement.reviews), placement.warnings()
        if changes.lost_tasks:
            warnings.append(
                f"Episodes whose task the server no longer has: {changes.lost_tasks}. "
                "`review push` sends them again."
            )
        if changes.overtaken:
            warnings.append(
                "Not taken, as their reviewers have said otherwise since: "
                f"{list_choices('', changes.overtaken)}. To go back to this sheet, add --again."
            )
        new, retracted = len(changes.new), len(changes.retracted)
        in_all = sum(reviewer.reviews for reviewer in reviewers)
        counts = {"new": new, "retracted": retracted, "reviews": in_all}
        output.json(counts | {"agreement": agreement, "reviewers": reviewers, "warnings": warnings})
        kappa = "" if agreement.kappa is None else f", kappa {agreement.kappa:.2f}"
        agreed = agreement.pairs and f"{agreement.share:.0%} of {agreement.pairs} pairs{kappa}"
        disputes = len(agreement.disputed)
        output.facts(
            {
                "Reviews": f"{new} new, {in_all} in all",
                "Retracted": f"{retracted}, whose annotation was deleted" if retracted else None,
                "Agreement": agreed or None,
                "Disputed": f"{disputes}, which the next push sends back" if disputes else None,
            }
        )
        rows = ((reviewer.name, reviewer.pseudonym, reviewer.reviews) for reviewer in reviewers)
        output.table("Reviewers", ("name", "pseudonym", "reviews"), rows)
        output.warn(warnings)


def view(
    episode: Annotated[str, Argument(help="An id, a log's name, or NAME#N for its Nth episode.")],
    where: Annotated[
        str | None, Option("--in", help="A profile or a pin. Default: any profile.")
    ] = None,
    model: Annotated[str | None, Option(help="Whose score to show. Default: the newest.")] = None,
    out: Annotated[Path | None, Option(help="Save an .rrd, as without a display it must.")] = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Open an episode in Rerun: cameras, clouds, poses, signals, labels and the model's score."""
    with answering(as_json) as output:
        from regrasp.flow.view import find_content
        from regrasp.report.recording import record
        from regrasp.storage.copies import note_copy, require_free

        content = find_content(open_home(home), episode, where, model)
        has_display = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
        shown = content.episode
        path = out or (None if has_display else Path(f"{shown.episode_id}.rrd"))
        if path and not path.absolute().parent.is_dir():
            raise UsageError(f"{path.parent}: no such folder. Make it, or save elsewhere.")
        if out and out.suffix.lower() != ".rrd":
            raise UsageError(f"{out}: end the name with .rrd.")
        if out:
            require_free(open_home(home), out)
        with activity(f"Drawing {shown.log}"):
            record(content, path)
        if path:
            note_copy(open_home(home), path, [shown.log_id])
        output.json({"episode": shown.episode_id, "path": path and path.absolute()})
        output.facts({"Episode": shown.episode_id, "Log": shown.log, "Saved": path})


def _counterpart(folder: "ProfileFolder", csv: Path | None) -> "Studio | Path":
    from regrasp.review.studio import Studio

    return csv or Studio.from_environment() or Path(f"{folder.name}-review.csv")
