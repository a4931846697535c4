"""Store what reviewers said, as labels."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from regrasp.core.records import Episode, Label
from regrasp.engine.data import SECRET, Source, Summary
from regrasp.engine.step import DatasetStep, profile_keys
from regrasp.engine.task import DatasetTask
from regrasp.ingest.copies.step import COPIES, Copies
from regrasp.ingest.stored_names import WORDING
from regrasp.privacy.scrub import scrub_labels
from regrasp.privacy.stand_ins import pseudonym
from regrasp.profile.schema import Profile
from regrasp.profile.vocabulary import is_no_value
from regrasp.review.placement import EpisodeIndex, Placement, place
from regrasp.review.sheet import REVIEWER
from regrasp.review.store import all_reviews
from regrasp.review.verdicts import Agreement, agreement_of
from regrasp.storage.rows import as_records
from regrasp.storage.tables import EPISODES, LABELS


@dataclass(frozen=True)
class ReviewSummary:
    reviews: int
    agreement: Agreement
    warnings: list[str]


REVIEWS = Source("reviews", lambda run: all_reviews(run.folder))
REVIEW_SUMMARY = Summary("review_summary", ReviewSummary)


def _store(task: DatasetTask[Profile]) -> None:
    """The lake gets each reviewer's pseudonym, also where a label's words repeat the name."""
    reviews, secret, placement = task.get(REVIEWS), task.get(SECRET), Placement()
    if reviews:
        episodes = as_records(task.rows(EPISODES), Episode)
        placement = place(reviews, recordings_of(task.log_ids, task.get(COPIES), episodes))
    said = [
        (verdict.review.log_id, label)
        for verdict in placement.verdicts()
        for label in verdict.labels(pseudonym(verdict.review.reviewer, secret))
        if not is_no_value(label.kind, label.value, task.settings.labels)
    ]
    by_log: defaultdict[str, list[Label]] = defaultdict(list)
    if said:
        names = [Label(REVIEWER, name) for name in sorted({review.reviewer for review in reviews})]
        privacy, stated = task.get(WORDING)
        scrubbed = scrub_labels([*names, *(label for _, label in said)], privacy, secret, stated)
        for (log_id, _), label in zip(said, scrubbed[len(names) :], strict=True):
            by_log[log_id].append(label)
    task.write(LABELS, by_log)
    placed = placement.reviews
    task.put(REVIEW_SUMMARY, ReviewSummary(len(placed), agreement_of(placed), placement.warnings()))


STORE_REVIEWS = DatasetStep(
    "review",
    version=2,
    asset="reviewed_labels",
    description="What reviewers said, in Label Studio or a sheet. It overrules every other source.",
    reads=(REVIEWS, EPISODES, COPIES, WORDING, SECRET),
    writes=(LABELS, REVIEW_SUMMARY),
    settings=profile_keys("labels.vocabulary"),
    work=_store,
)


def recordings_of(
    log_ids: Iterable[str], copies: Copies, episodes: Sequence[Episode]
) -> EpisodeIndex:
    return EpisodeIndex({log_id: copies.saves.get(log_id, ()) for log_id in log_ids}, episodes)
