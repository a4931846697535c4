"""Match reviews, each tied to a log and a time span, to the episodes as they are cut now.

An episode's name is no such tie: it can mean another once logs are renamed or cut anew.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter

import pyarrow as pa

from regrasp.core import schemas
from regrasp.core.labels.precedence import clip
from regrasp.core.records import Episode, Label, group_by
from regrasp.core.units import NS_PER_S
from regrasp.review import verdicts
from regrasp.review.verdicts import Review, ReviewedSpan, StandingReview, latest_reviews, span_of
from regrasp.storage.claims import data_files
from regrasp.storage.files import read_parquet
from regrasp.storage.home import ProfileFolder
from regrasp.storage.release import all_releases
from regrasp.storage.rows import as_records

SLACK_NS = NS_PER_S // 2
"""An episode whose ends moved no more than this is still the one that was reviewed."""


class EpisodeIndex:
    """Today's logs and their episodes, found by the id of any file that held the recording."""

    def __init__(self, saves: Mapping[str, Sequence[str]], episodes: Iterable[Episode]) -> None:
        """`saves` has every current log, with the ids of the other files of its recording."""
        self.logs: defaultdict[str, list[str]] = defaultdict(list)
        for log_id, others in saves.items():
            for saved_id in {log_id, *others}:
                self.logs[saved_id].append(log_id)
        in_order = sorted(episodes, key=attrgetter("start_ns"))
        self._episodes = group_by(in_order, attrgetter("log_id"))

    def touching(self, span: ReviewedSpan) -> Iterator[Episode]:
        for log_id in self.logs.get(span.log_id, ()):
            own = self._episodes.get(log_id, [])
            first = bisect_left(own, span.start_ns, key=attrgetter("end_ns"))
            yield from own[first : bisect_right(own, span.end_ns, key=attrgetter("start_ns"))]

    def matching(self, span: ReviewedSpan) -> list[Episode]:
        """The episode that has this span, in each current file of the recording."""
        return [episode for episode in self.touching(span) if is_same_span(span, span_of(episode))]


@dataclass
class Placement:
    """How each reviewer's latest review of each span applies to the current episodes."""

    reviews: list[Review] = field(default_factory=list)
    """Those that are of one of today's episodes, with that episode's id and span."""
    parts: list[StandingReview] = field(default_factory=list)
    """For episodes without a review, the overlapping parts of reviews of other spans."""
    recut: int = 0
    """How many are of a span that is no longer an episode, and were not made anew."""
    without_log: int = 0

    def verdicts(self) -> list[StandingReview]:
        return [*verdicts.verdicts_of(self.reviews), *self.parts]

    def warnings(self) -> list[str]:
        warnings = []
        if self.without_log:
            warnings.append(
                f"Reviews whose log is gone or has changed: {self.without_log}. They are out of "
                "force until it is back."
            )
        if self.recut:
            warnings.append(
                f"Reviews whose span is no longer an episode: {self.recut}. Only their labels with "
                "times of their own hold. Have today's episodes reviewed with `review push`."
            )
        return warnings


def place(reviews: Iterable[Review], recordings: EpisodeIndex) -> Placement:
    """Apply reviews to the current episodes. No label moves in time or to another span."""
    placement, of_spans = Placement(), []
    by_span = latest_reviews(replace(review, episode_id=str(span_of(review))) for review in reviews)
    for said in by_span.values():
        span = span_of(said[0])
        if span.log_id not in recordings.logs:
            placement.without_log += len(said)
        elif episodes := recordings.matching(span):
            placement.reviews += [_of(episode, review) for episode in episodes for review in said]
        else:
            of_spans.append(said)
    reviewed = {review.episode_id for review in placement.reviews}
    taken: defaultdict[str, list[ReviewedSpan]] = defaultdict(list)
    for said in sorted(of_spans, key=lambda group: max(map(verdicts.rank_of, group)), reverse=True):
        [verdict] = verdicts.verdicts_of(said)
        touched = list(recordings.touching(span_of(verdict.review)))
        waiting = [episode for episode in touched if episode.episode_id not in reviewed]
        placement.recut += len(said) if waiting or not touched else 0
        for episode in waiting:
            part, earlier = _part(verdict, episode), taken[episode.episode_id]
            if part and not any(_overlap(span_of(part.review), other) for other in earlier):
                earlier.append(span_of(part.review))
                placement.parts.append(part)
    return placement


def _of(episode: Episode, review: Review) -> Review:
    untimed = [Label(said.kind, said.value) for said in review.labels if _is_untimed(said, review)]
    return review.moved_to(episode, [*untimed, *_timed(review, episode)])


def _part(verdict: StandingReview, episode: Episode) -> StandingReview | None:
    """The part of a review that overlaps an episode. None if one of its failures has no time."""
    review = verdict.review
    if any(_is_untimed(failure, review) for failure in review.failures):
        return None
    saw_all = _covers(span_of(review), span_of(episode))
    start_ns, end_ns = max(review.start_ns, episode.start_ns), min(review.end_ns, episode.end_ns)
    seen = episode if saw_all else replace(episode, start_ns=start_ns, end_ns=end_ns)
    events = (label for label in _timed(review, seen) if label.kind != "outcome")
    part = review.moved_to(seen, events)
    # A failed outcome does not say in which part the task failed.
    is_explained = bool(review.failures) or "failure" not in review.summary
    return replace(verdict, review=part, is_complete=saw_all and is_explained)


def _timed(review: Review, episode: Episode) -> tuple[Label, ...]:
    timed = [label for label in review.labels if not _is_untimed(label, review)]
    return clip(timed, *episode.span_ns)


def _is_untimed(label: Label, review: Review) -> bool:
    return (label.start_ns, label.end_ns) == (review.start_ns, review.end_ns)


def is_same_span(one: ReviewedSpan, other: ReviewedSpan) -> bool:
    return _covers(one, other) and _covers(other, one)


def _covers(outer: ReviewedSpan, inner: ReviewedSpan) -> bool:
    slack_ns = min(SLACK_NS, (inner.end_ns - inner.start_ns) // 4)
    return outer.start_ns <= inner.start_ns + slack_ns and outer.end_ns >= inner.end_ns - slack_ns


def _overlap(one: ReviewedSpan, other: ReviewedSpan) -> bool:
    return one.start_ns < other.end_ns and other.start_ns < one.end_ns


def names_of(episodes: Sequence[Episode], logs: Mapping[str, str] | None = None) -> dict[str, str]:
    """By id: the log's name, and if it has several episodes `#` and the episode's number.

    `logs` gives names, by id, to use in place of those that the lake holds.
    """
    counts, numbers, names = Counter(episode.log_id for episode in episodes), Counter[str](), {}
    for episode in sorted(episodes, key=lambda episode: episode.start_ns):
        numbers[episode.log_id] += 1
        number = f"#{numbers[episode.log_id]}" if counts[episode.log_id] > 1 else ""
        names[episode.episode_id] = (logs or {}).get(episode.log_id, episode.log) + number
    return names


def meanings_of_names(
    folder: ProfileFolder, logs: Mapping[str, str] | None = None
) -> dict[str, set[ReviewedSpan]]:
    """Every span that each name has meant, as far as the lake and the releases remember."""
    meanings: defaultdict[str, set[ReviewedSpan]] = defaultdict(set)
    for table in _every_cut(folder):
        episodes = as_records(table, Episode)
        for names in names_of(episodes), names_of(episodes, logs):
            for episode in episodes:
                meanings[names[episode.episode_id]].add(span_of(episode))
    return dict(meanings)


def _every_cut(folder: ProfileFolder) -> Iterator[pa.Table]:
    yield from (read_parquet(path) for path in data_files(folder) if path.parent.name == "episodes")
    for release in all_releases(folder):
        parts = map(release.part, ("episodes", "quarantined"))
        yield pa.concat_tables(part.select(schemas.EPISODES.names) for part in parts)
