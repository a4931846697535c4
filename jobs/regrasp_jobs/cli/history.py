"""The command that shows how an episode's labels came to be."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from regrasp_jobs.cli.options import AsJson, HomePath, open_home
from regrasp_jobs.cli.output import ANSWER_IS_NO, answering

if TYPE_CHECKING:
    from regrasp.audit.history import Change
    from regrasp.core.records import Episode, Label

MOMENT = "%Y-%m-%d %H:%M:%S"
MOST_GUESSES = 3
"""More changes of one kind by a rule or the labeller, in one run, are shown as their count."""


def history(
    episode: Annotated[str, Argument(help="An id, a log's name, or NAME#N for its Nth episode.")],
    where: Annotated[
        str | None, Option("--in", help="A profile, a dataset or a pin. Default: any.")
    ] = None,
    kind: Annotated[str | None, Option(help="Only labels of this kind, each in a row.")] = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Show each change of an episode's labels: old and new value, when, and by whom or what."""
    with answering(as_json) as output:
        from regrasp.audit.history import history_of

        found = history_of(open_home(home), episode, where)
        shown, changes = found.episode, [one for one in found.changes if kind in (None, one.kind)]
        output.json(
            vars(found)
            | {
                "episode": shown.episode_id,
                "log": shown.log,
                "log_id": shown.log_id,
                "start_ns": shown.start_ns,
                "end_ns": shown.end_ns,
                "changes": changes,
            }
        )
        output.facts({"Episode": shown.episode_id, "Log": shown.log, "In": found.name})
        header = ("when, UTC", "kind", "change", "old", "new", "source", "by")
        output.table("Changes", header, _rows(changes, shown, folded=not kind), limit=None)
        if not changes:
            output.say("\nNo such label is known.")
        reviews = [
            (
                review.at.strftime(MOMENT),
                review.by,
                review.via + (", retracted" if review.is_retracted else ""),
                _said(shown, *(label for label in review.labels if label.kind == "failure"))
                or "none",
                _said(shown, *(label for label in review.labels if label.kind == "outcome")),
            )
            for review in found.reviews
        ]
        header_of_reviews = ("when, UTC", "by", "in", "failures", "outcome")
        output.table("Reviews, in force or not", header_of_reviews, reviews, limit=None)
        output.warn(found.notes)
        for problem in found.problems:
            output.say(f"Does not match the record: {problem}", "red")
        if found.problems:
            raise Exit(ANSWER_IS_NO)


def _rows(changes: Sequence["Change"], episode: "Episode", *, folded: bool) -> Iterator[list[str]]:
    for _, alike in groupby(changes, lambda one: (one.at, one.release, one.kind, one.by)):
        first, *_ = together = list(alike)
        when = first.at.strftime(MOMENT) + (f" ({first.release})" if first.release else "")
        by = [first.source, first.by + (f" in {first.via}" if first.via else "")]
        if folded and first.source in ("rule", "model") and len(together) > MOST_GUESSES:
            counts = (
                sum(bool(one.old_label) for one in together),
                sum(bool(one.new_label) for one in together),
            )
            old, new = (f"{count} (see --kind {first.kind})" if count else "" for count in counts)
            yield [when, first.kind, "changed" if old and new else first.action, old, new, *by]
            continue
        for one in together:
            old, new = _said(episode, one.old_label), _said(episode, one.new_label)
            yield [when, one.kind, one.action, old, new, *by]


def _said(episode: "Episode", *labels: "Label | None") -> str:
    from regrasp.core.labels.changes import describe

    return ", ".join(describe(label, episode.span_ns) for label in labels if label)
