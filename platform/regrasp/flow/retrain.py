"""Train on any pin, or repeat the training of a registered model."""

from dataclasses import dataclass
from itertools import count

from regrasp.audit.trace import trace_model
from regrasp.errors import TooLittleDataError
from regrasp.flow.train import Training
from regrasp.home import Home
from regrasp.lake.release import find_release, open_release
from regrasp.registry.lookup import open_registry


@dataclass(frozen=True)
class Repeat:
    """How a repeated training compares with the first."""

    model: str
    same_scores: bool
    same_code: bool


def retrain(home: Home, subject: str, seed: int | None) -> tuple[Training, Repeat | None]:
    """Always train, and register a new version, even if the same was done before."""
    earlier = trace_model(home, subject) if "/" in subject else None
    found = earlier.release if earlier else find_release(home, subject)
    with found.folder.lock():
        release = open_release(home, found.pin)
        profile = (
            open_registry(home).load(earlier.registered).profile if earlier else release.profile
        )
        settings = (
            profile.model if seed is None else profile.model.model_copy(update={"seed": seed})
        )
        repeats = (Training(release, settings, repeat) for repeat in count())
        training = next(each for each in repeats if not each.registered())
        training.train()
        if reason := training.why_no_model():
            raise TooLittleDataError(f"{release.pin} gives no model. {reason}")
        entry = training.register()
    if not earlier or settings != profile.model:
        return training, None
    same_scores = training.evaluate() == open_registry(home).evaluation(earlier.registered)
    same_code = entry.code_version == earlier.registered.code_version
    return training, Repeat(earlier.model, same_scores, same_code)
