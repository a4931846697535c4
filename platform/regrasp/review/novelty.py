"""Which of a sheet's reviews are new. A copy of a file says what the file says, and no more."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from operator import attrgetter

from regrasp.core.records import group_by
from regrasp.privacy.stand_ins import plain_person
from regrasp.review import store
from regrasp.review.exact_times import by_rounding, with_exact_times
from regrasp.review.placement import is_same_span
from regrasp.review.verdicts import UNDATED, Review, span_of
from regrasp.storage.home import ProfileFolder


@dataclass
class Novelty:
    """A review that only repeats its reviewer's latest is in none of these."""

    new: list[Review] = field(default_factory=list)
    overtaken: list[Review] = field(default_factory=list)
    """Those that were pulled before, or sent before, their reviewer's latest."""
    doubtful: list[Review] = field(default_factory=list)
    """Those of which nothing gives the order, and whose file is older than the latest's."""


def novelty_of(folder: ProfileFolder, reviews: Iterable[Review], *, again: bool) -> Novelty:
    """With `again`, each that differs from its reviewer's latest is new."""
    novelty = Novelty()
    for log_id, of_log in group_by(reviews, attrgetter("log_id")).items():
        held = sorted(store.load_log(folder, log_id).reviews, key=attrgetter("at"))
        by_reviewer = group_by(held, lambda review: plain_person(review.reviewer))
        for review in of_log:
            own = by_reviewer.get(plain_person(review.reviewer), ())
            said = [other for other in own if is_same_span(span_of(other), span_of(review))]
            # It must come last, though the clock behind an earlier one ran ahead.
            just_after = (other.at + timedelta.resolution for other in said)
            last = replace(review, at=max([review.at, *just_after]))
            if not said or _was_sent_since(review, said):
                novelty.new.append(last)
            elif _repeats(review, said[-1]):
                continue
            elif again:
                novelty.new.append(last)
            elif any(_repeats(review, other) or _was_sent_before(review, other) for other in said):
                novelty.overtaken.append(review)
            elif _saved_at(review) < _saved_at(said[-1]):
                novelty.doubtful.append(review)
            else:
                novelty.new.append(last)
    return novelty


def _was_sent_since(review: Review, said: Sequence[Review]) -> bool:
    return said[-1].dated != UNDATED and all(review.dated > other.dated for other in said)


def _was_sent_before(review: Review, other: Review) -> bool:
    return bool(other.sheet) and UNDATED < review.dated < other.dated


def _repeats(review: Review, other: Review) -> bool:
    """Also if a spreadsheet has rounded its times since."""
    exact = with_exact_times(review.labels, other.labels, by_rounding(review.start_ns))
    return set(exact) == set(other.labels)


def _saved_at(review: Review) -> datetime:
    return review.sheet.saved_at if review.sheet else review.at
