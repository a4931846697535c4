"""Whether a profile has new reviews."""

from contextlib import suppress

from regrasp.review.round_trip import pull_studio
from regrasp.review.store import all_reviews
from regrasp.review.studio import Studio
from regrasp.storage.home import ProfileFolder
from regrasp.storage.stored import content_key


def poll_reviews(folder: ProfileFolder, studio: Studio | None, budget_s: float) -> str | None:
    """Pull for about `budget_s` at most, and give a key that changes when the reviews do.

    None if there is nothing to run on: the profile has never had a review, a run holds it, or the
    pull is to go on at the next call. Raises RegraspError if the server fails.
    """
    with suppress(TimeoutError), folder.lock().acquire(timeout=0):
        if studio:
            pull_studio(folder, studio)
        reviews = all_reviews(folder)
        return content_key(reviews) if reviews else None
    return None
