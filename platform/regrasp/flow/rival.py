"""Score a model in closed loop beside its rival: the best simple detector, with its recoveries."""

import shutil
from dataclasses import replace
from functools import partial

from regrasp.core.errors import TooLittleDataError
from regrasp.core.progress import activity, notify
from regrasp.evaluation.closed_loop import ClosedLoopReport, RolloutOptions
from regrasp.evaluation.scenario_files import adopt, scenario_in_use
from regrasp.flow.train import Training
from regrasp.models.examples import LEARNING_SPLITS, ReleaseExamples
from regrasp.models.model import Model
from regrasp.registry.lookup import open_registry
from regrasp.registry.provenance import Registered
from regrasp.storage import stored
from regrasp.storage.home import Home
from regrasp.storage.release import open_release
from regrasp.storage.tombstones import erasures_affecting

FORESTS = ("forest", "recent_forest")


def in_closed_loop(
    home: Home,
    registered: Registered,
    scenario: str,
    attempts: int,
    seed: int,
    options: RolloutOptions,
) -> ClosedLoopReport:
    """`scenario` is a name or a file, as a user types it."""
    with scenario_in_use(home, adopt(home, scenario)) as simulator:
        model = open_registry(home).load(registered)
        rival = partial(forest_rival, home, registered, model)
        return simulator.evaluate(model, rival, attempts, seed, options)


def forest_rival(home: Home, registered: Registered, model: Model) -> Model | None:
    """Random forests on window statistics, fitted to the model's episodes and calibrated as it is.

    They choose by the cause alone. None, with a notice, if there is nothing for them to learn from.
    """
    if erasures_affecting(home, registered.release):
        notify(f"No forest is run beside the model, as logs of {registered.release} were erased.")
        return None
    release = open_release(home, registered.release)
    changes = {"families": FORESTS, "model": None, "commands": (), "choose_by": "cause"}
    training = Training(release, model.profile.model.model_copy(update=changes))
    folder = release.folder.cache / "rivals" / training.key
    if not folder.exists():
        try:
            with activity("Training the rival forest"):
                forest = training.fit(ReleaseExamples.of(release, LEARNING_SPLITS))
        except TooLittleDataError:
            notify("No forest is run beside the model, as too few failures are labelled.")
            return None
        draft = stored.draft_path(folder.parent)
        try:
            forest.save(draft)
            if not folder.exists():
                draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    forest = Model.load(folder)
    table = {"recoveries": model.card.recoveries, "stated_recoveries": model.card.stated_recoveries}
    return replace(forest, card=forest.card.model_copy(update=table))
