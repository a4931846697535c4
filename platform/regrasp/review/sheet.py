"""The round trip through a spreadsheet. Times count from each episode's start, in seconds.

A row of the kind `episode` ties a name in the sheet to a log and a span of its time, and holds a
checksum of the rows that were sent, and when. The name itself is then only for people to read.
"""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

from regrasp.core.errors import LabelsError, UsageError, list_choices
from regrasp.core.labels.precedence import REVIEWED_KINDS
from regrasp.core.records import Episode, Label, times_of
from regrasp.core.spelling import plain_word
from regrasp.core.units import NS_PER_S
from regrasp.ingest.labels.file import Row, fold, read_rows
from regrasp.privacy.stand_ins import plain_person
from regrasp.profile import vocabulary
from regrasp.profile.schema import Profile
from regrasp.review.exact_times import by_rounding, with_exact_times
from regrasp.review.notices import NOTICE, as_shown, notices_in
from regrasp.review.placement import SLACK_NS, EpisodeIndex
from regrasp.review.verdicts import Review, ReviewedSpan, SheetOrigin, span_of
from regrasp.storage.places import readable
from regrasp.storage.stored import content_key, write_whole

HEADER = ("log", "start_s", "end_s", "kind", "value")
REVIEWER, UNSIGNED = "reviewer", "?"
EPISODE = "episode"
ID_DIGITS, CHECKSUM_DIGITS = 16, 8
NO_PHASES = " without phases"
TIE = re.compile(
    rf"log (?P<log>\w{{{ID_DIGITS}}}) from (?P<start>-?\d+) to (?P<end>-?\d+)"
    rf"(?: check (?P<check>\w+)(?: sent (?P<sent_ms>\d{{1,14}}))?(?P<no_phases>{NO_PHASES})?)?"
)
EPOCH, MILLISECOND = datetime.fromtimestamp(0, UTC), timedelta(milliseconds=1)
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
PRECISION_NS = NS_PER_S // 100
"""Of the checksum, so that it outlasts a spreadsheet that shows two decimals."""


def require_new(path: Path) -> None:
    if path.exists():
        raise UsageError(f"{path}: exists, and may hold someone's work. Name another with --csv.")


def write_sheet(
    path: Path,
    chosen: Sequence[Episode],
    names: Mapping[str, str],
    labels: Mapping[str, Sequence[Label]],
    profile: Profile,
) -> None:
    """Each episode begins with a row for its reviewer to sign, and ends with its tie."""
    require_new(path)
    sent_ms = (datetime.now(UTC) - EPOCH) // MILLISECOND
    with io.StringIO() as file:
        writer = csv.writer(file)
        writer.writerow(HEADER)
        for episode in chosen:
            editable = _editable_labels(episode, labels[episode.episode_id], profile)
            tie = f"{_tie(span_of(episode))} check {_checksum(editable)} sent {sent_ms}"
            tie += "" if any(label.kind == "phase" for label in editable) else NO_PHASES
            notices = [_from_start(own, episode) for own in notices_in(labels[episode.episode_id])]
            for label in (Label(REVIEWER, UNSIGNED), *notices, *editable, Label(EPISODE, tie)):
                name, value = _as_text(names[episode.episode_id]), _as_text(label.value)
                writer.writerow([name, *_seconds(label), label.kind, value])
        write_whole(path, file.getvalue().encode("utf-8-sig"))


@dataclass(frozen=True)
class SheetReader:
    """Reads one sheet against a profile as it is today."""

    path: Path
    profile: Profile
    recordings: EpisodeIndex
    names: Mapping[str, str]
    labels: Mapping[str, Sequence[Label]]
    """Each episode's name and labels in force, by its id."""
    meanings: Callable[[], Mapping[str, set[ReviewedSpan]]]
    """What each name has ever meant. It is asked only for a name that has no `episode` row."""

    def reviews(self, by: str | None) -> list[Review]:
        """The episodes that are signed, or with `by` all. A file wrong anywhere gives none."""
        now, reviews, corrected = datetime.now(UTC), [], []
        for span, rows in self._rows_by_span().items():
            editable = [row for row in rows if row.label.kind not in (REVIEWER, EPISODE, NOTICE)]
            if reviewer := self._signature(rows) or by:
                episode = self._episode(span, rows[0])
                review = Review.of(episode, reviewer, now, self._labels(editable, episode))
                reviews.append(self._with_origin(review, _ties(rows)))
            elif not self._is_as_sent(span, editable, _ties(rows)):
                corrected.append(rows[0].log)
        if corrected or not reviews:
            cause = "no episode is signed"
            if reviews:
                cause = f"these are corrected but not signed: {list_choices('', corrected)}"
            raise LabelsError(
                f'{self.path}: {cause}. Put your name in place of the "?" of each that you have '
                "looked at, or sign them all with --by NAME."
            )
        return reviews

    def _rows_by_span(self) -> dict[ReviewedSpan, list[Row]]:
        rows = list(map(_unquoted, read_rows(self.path, self.profile.labels, self.profile.logs)))
        tied: defaultdict[str, set[ReviewedSpan]] = defaultdict(set)
        for row in (row for row in rows if row.label.kind == EPISODE):
            tied[row.log].add(self._tied_span(row))
            if len(tied[row.log]) > 1:
                raise self._error(row, f'"{row.log}" is tied to two episodes. Keep one in a file.')
        in_sheet, by_span = _Names(tied), defaultdict(list)
        for row in rows:
            spans = in_sheet.meant_by(row.log) or self._remembered.meant_by(row.log)
            by_span[self._only(spans, row)].append(row)
        return by_span

    @cached_property
    def _remembered(self) -> "_Names":
        return _Names(self.meanings())

    @cached_property
    def _log_ids(self) -> dict[str, str]:
        return {log_id[:ID_DIGITS]: log_id for log_id in self.recordings.logs}

    def _tied_span(self, row: Row) -> ReviewedSpan:
        if not (tie := TIE.fullmatch(row.label.value.lower())):
            raise self._error(row, f'the "{EPISODE}" row was changed. Put it back as it was sent.')
        return ReviewedSpan(
            self._log_ids.get(tie["log"], tie["log"]), int(tie["start"]), int(tie["end"])
        )

    def _only(self, spans: set[ReviewedSpan], row: Row) -> ReviewedSpan:
        """The one span that a name means. Spans of copies of one recording count as the same."""
        if not spans:
            choices = list_choices(row.log, self._remembered.spans)
            raise self._error(row, f'no episode "{row.log}". There are: {choices}.')
        logs, distinct = self.recordings.logs, {}
        for span in sorted(spans):
            distinct[min(logs.get(span.log_id, [span.log_id])), *span[1:]] = span
        if len(distinct) > 1:
            choices = "; ".join(map(self._described, distinct.values()))
            raise self._error(
                row,
                f'"{row.log}" has meant {len(distinct)} episodes, as logs were renamed, changed or '
                f'cut anew. Add a row for it of the kind "{EPISODE}", with one of these as its '
                f"value: {choices}.",
            )
        return next(iter(distinct.values()))

    def _described(self, span: ReviewedSpan) -> str:
        names = (self.names.get(episode.episode_id) for episode in self.recordings.matching(span))
        return f'"{_tie(span)}" (now {next(filter(None, names), "no episode")})'

    def _signature(self, rows: Sequence[Row]) -> str | None:
        for_names = (row for row in rows if row.label.kind == REVIEWER)
        signed = [row for row in for_names if _is_signature(row.label.value)]
        if len({plain_person(row.label.value) for row in signed}) > 1:
            mistake = f'"{signed[-1].log}" is signed by two people. Give each a file of their own.'
            raise self._error(signed[-1], mistake)
        return signed[0].label.value if signed else None

    def _with_origin(self, review: Review, ties: Sequence[re.Match[str]]) -> Review:
        dates = (EPOCH + int(tie["sent_ms"]) * MILLISECOND for tie in ties if tie["sent_ms"])
        saved_at = datetime.fromtimestamp(self.path.stat().st_mtime, UTC)
        sheet = SheetOrigin(readable(self.path.name), max(dates, default=None), saved_at)
        return replace(review, sheet=sheet).made_from(
            phases=any(not tie["no_phases"] for tie in ties)
        )

    def _is_as_sent(
        self, span: ReviewedSpan, rows: Sequence[Row], ties: Sequence[re.Match[str]]
    ) -> bool:
        """By the checksum in the sheet, or where it has none by that of the labels in force."""
        said, checksums = [row.label for row in rows], {tie["check"] for tie in ties}
        readings = [said]
        for episode in self.recordings.matching(span):
            in_force = _editable_labels(episode, self.labels[episode.episode_id], self.profile)
            readings.append(list(with_exact_times(said, in_force, by_rounding(0))))
            checksums |= set() if ties else {_checksum(in_force)}
        return not checksums.isdisjoint(map(_checksum, readings))

    def _labels(self, rows: Sequence[Row], episode: Episode) -> Iterable[Label]:
        today = self.recordings.matching(span_of(episode))
        in_force = [label for same in today for label in as_shown(self.labels[same.episode_id])]
        said = [self._label(row, episode) for row in rows]
        return with_exact_times(said, in_force, by_rounding(episode.start_ns))

    def _episode(self, span: ReviewedSpan, row: Row) -> Episode:
        """The span that was reviewed, whether or not it is still an episode."""
        if span.log_id not in self.recordings.logs:
            raise self._error(
                row,
                f'the log that "{row.log}" was cut from is gone or has changed. Bring it back and '
                "run, or delete its rows.",
            )
        today = (episode for episode in self.recordings.matching(span) if span_of(episode) == span)
        former_id = content_key(span)[:ID_DIGITS]
        return next(today, Episode(former_id, span.log_id, row.log, *span[1:], "", "train"))

    def _label(self, row: Row, episode: Episode) -> Label:
        label, length_ns, settings = row.label, episode.length_ns, self.profile.labels
        if label.kind not in REVIEWED_KINDS:
            kinds = ", ".join((REVIEWER, *REVIEWED_KINDS))
            raise self._error(row, f'a review has no "{label.kind}". It has: {kinds}.')
        if vocabulary.is_no_value(label.kind, label.value, settings):
            mistake = f'"{label.value}" names no {label.kind}. Name one, or delete it.'
            raise self._error(row, mistake)
        if not vocabulary.is_understood(label.kind, label.value, settings):
            raise self._error(row, f'"{label.value}" {vocabulary.not_understood(label.kind)}')
        if label.start_ns is None or label.end_ns is None:
            return label
        if not 0 <= label.start_ns <= label.end_ns <= length_ns + SLACK_NS:
            length_s = length_ns / NS_PER_S
            raise self._error(row, f"the times must lie within the episode: 0 to {length_s:.3f} s.")
        origin_ns = episode.start_ns
        return replace(label, start_ns=origin_ns + label.start_ns, end_ns=origin_ns + label.end_ns)

    def _error(self, row: Row, mistake: str) -> LabelsError:
        return LabelsError(f"{self.path}: line {row.line}: {mistake}")


class _Names:
    """Looks names up exactly, and failing that without regard to letter case."""

    def __init__(self, spans: Mapping[str, set[ReviewedSpan]]) -> None:
        self.spans: defaultdict[str, set[ReviewedSpan]] = defaultdict(set)
        self._folded: defaultdict[str, set[ReviewedSpan]] = defaultdict(set)
        for name, meant in spans.items():
            self.spans[normalize("NFC", name)] |= meant
            self._folded[fold(name)] |= meant

    def meant_by(self, name: str) -> set[ReviewedSpan]:
        return self.spans.get(name) or self._folded.get(fold(name), set())


def _is_signature(cell: str) -> bool:
    """`?`, `-` and `n/a` sign nothing. Someone may be called Nat."""
    return cell in ("Nat", "Nan", "Nil") or not vocabulary.NO_VALUE.fullmatch(plain_word(cell))


def _tie(span: ReviewedSpan) -> str:
    """A span as text, with words around the numbers so that a spreadsheet does not round them."""
    return f"log {span.log_id[:ID_DIGITS]} from {span.start_ns} to {span.end_ns}"


def _ties(rows: Sequence[Row]) -> list[re.Match[str]]:
    """Those that `push` wrote, which have a checksum."""
    ties = (TIE.fullmatch(row.label.value.lower()) for row in rows if row.label.kind == EPISODE)
    return [tie for tie in ties if tie and tie["check"]]


def _editable_labels(episode: Episode, labels: Sequence[Label], profile: Profile) -> list[Label]:
    """The labels that a review may correct, as reading their rows would give them."""
    editable = []
    for label in (label for label in as_shown(labels) if label.kind in REVIEWED_KINDS):
        value = vocabulary.standard_value(label.kind, label.value, profile.labels)
        editable.append(_from_start(replace(label, value=value), episode))
    return editable


def _from_start(label: Label, episode: Episode) -> Label:
    """With times since the episode's start, or none if it is about all of it."""
    if label.start_ns is None or label.end_ns is None or times_of(label) == episode.span_ns:
        return Label(label.kind, label.value)
    origin_ns = episode.start_ns
    return Label(label.kind, label.value, label.start_ns - origin_ns, label.end_ns - origin_ns)


def _checksum(editable: Iterable[Label]) -> str:
    """The same in any order of rows, and however a spreadsheet writes the times."""
    rows = {
        (label.kind, plain_word(label.value), *_seconds(label, PRECISION_NS)) for label in editable
    }
    return content_key(sorted(rows))[:CHECKSUM_DIGITS]


def _seconds(label: Label, precision_ns: int = 1) -> tuple[str, str]:
    """The start and the end, with two decimals or as many more as they need."""
    if label.start_ns is None or label.end_ns is None:
        return "", ""
    times_ns = (round(time_ns / precision_ns) * precision_ns for time_ns in times_of(label))
    texts = (f"{Decimal(time_ns) / NS_PER_S:.9f}" for time_ns in times_ns)
    start, end = (re.sub("0{1,7}$", "", text) for text in texts)
    return start, "" if start == end else end


def _as_text(cell: str) -> str:
    """Quote a cell that a spreadsheet would take for a formula."""
    return f"'{cell}" if _needs_quote(cell) else cell


def _unquoted(row: Row) -> Row:
    label = replace(row.label, value=_from_text(row.label.value))
    return Row(_from_text(row.log), row.line, label)


def _from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_quote(cell) else cell


def _needs_quote(cell: str) -> bool:
    """A text that already looks quoted is quoted again, so that it comes back as it was."""
    return cell.lstrip("'").startswith(FORMULA_STARTS)
