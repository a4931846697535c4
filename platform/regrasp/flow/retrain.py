"""Train on any pin, or repeat the training of a registered model."""

from dataclasses import dataclass, replace
from itertools import count

from regrasp.audit.trace import trace_model
from regrasp.core.errors import RegraspError, TooLittleDataError
from regrasp.flow.gate import screen
from regrasp.flow.train import Training
from regrasp.models.plugins import class_named_by_user
from regrasp.registry.lookup import open_registry
from regrasp.registry.provenance import Registered
from regrasp.storage.home import Home
from regrasp.storage.release import find_release, open_release


@dataclass(frozen=True)
class Repeat:
    """How a repeated training compares with the first."""

    model: str
    same_scores: bool
    same_code: bool


def training_of(home: Home, registered: Registered) -> Training:
    """The release, the settings and the code that a model was trained with."""
    registry = open_registry(home)
    settings = registry.load(registered).profile.model
    return Training(open_release(home, registered.release), settings, registry.source(registered))


def retrain(
    home: Home, subject: str, seed: int | None, model: str | None = None
) -> tuple[Training, Repeat | None]:
    """Always train, and register a new version, even if the same was done before.

    `model` names a user's own class, in place of what the release or the earlier model had.
    """
    plugin = class_named_by_user(home, model) if model else None
    earlier = trace_model(home, subject) if "/" in subject else None
    found = earlier.release if earlier else find_release(home, subject)

    def starting_point() -> Training:
        release = open_release(home, found.pin)
        if failed := release.manifest.failed_checks:
            raise RegraspError(f"{release.pin} failed its checks. {' '.join(failed)}")
        if earlier:
            return training_of(home, earlier.registered)
        return (Training if plugin else Training.of)(release, release.profile.model)

    with found.folder.lock().after(starting_point):
        before = starting_point()
        # A registered name is kept as it is. A file's reference loses its folder.
        named = plugin.reference if plugin and ":" in (model or "") else model
        changes = {key: new for key, new in (("seed", seed), ("model", named)) if new is not None}
        settings = before.settings.model_copy(update=changes)
        wanted = replace(before, settings=settings, plugin=plugin or before.plugin)
        repeats = (replace(wanted, repeat=repeat) for repeat in count())
        training = next(repeat for repeat in repeats if not repeat.was_registered())
        training.train()
        if reason := training.why_no_model():
            raise TooLittleDataError(f"{found.pin} gives no model. {reason}")
        entry = training.register()
        screen(home, entry)
    if not earlier or wanted != before:
        return training, None
    same_scores = training.evaluate() == open_registry(home).evaluation(earlier.registered)
    same_code = _code_of(entry) == _code_of(earlier.registered)
    return training, Repeat(earlier.model, same_scores, same_code)


def _code_of(model: Registered) -> object:
    """What decides the result. Two commits may have the same source."""
    return model.software and (model.software.source_sha256, model.software.libraries)
