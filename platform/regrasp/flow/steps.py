"""The steps of the core, in order, and those among them that make a model of a release."""

from dataclasses import dataclass

from regrasp.align.steps import CUT, HOLD, SPLIT
from regrasp.check.cameras import MEASURE_VIEWS
from regrasp.check.steps import CHECK_LOGS, FIND_OUTAGES, VALIDATE
from regrasp.core.errors import UsageError
from regrasp.deidentify.step import DEIDENTIFY
from regrasp.embed.step import EMBED
from regrasp.engine.data import FOLDER, OPTIONS, Summary
from regrasp.engine.results import Results
from regrasp.engine.step import DatasetStep, profile_keys
from regrasp.engine.task import DatasetTask
from regrasp.evaluation.record import Evaluation
from regrasp.flow.gate import last_screening, screen
from regrasp.flow.status import why_no_model
from regrasp.flow.train import Training
from regrasp.flow.triggers import reason_to_retrain
from regrasp.ingest.copies.step import FIND_COPIES
from regrasp.ingest.decode import DECODE
from regrasp.ingest.fit import FIT
from regrasp.ingest.journal.step import KEEP_JOURNALS
from regrasp.ingest.labels.step import IMPORT_LABELS
from regrasp.ingest.layout.step import KEEP_LAYOUT
from regrasp.ingest.scan import SCAN
from regrasp.label.labeller.step import LABEL_BY_EXAMPLE
from regrasp.label.service.step import LABEL_SERVICE
from regrasp.label.steps import APPLY_PRECEDENCE, APPLY_RULES
from regrasp.models.card import Card
from regrasp.profile.model import ModelSettings
from regrasp.profile.schema import Profile
from regrasp.registry.history import Screening
from regrasp.registry.provenance import Registered
from regrasp.releases.step import MAKE_RELEASE, RELEASE
from regrasp.report.step import WRITE_REPORT
from regrasp.review.step import STORE_REVIEWS
from regrasp.storage.release import open_release
from regrasp.storage.tables import CAMERA_VIEWS, FIGURES


@dataclass(frozen=True)
class Trained:
    release: str
    settings: ModelSettings
    key: str
    why: str
    card: Card


NOTHING_NEW = "Too little has changed since the last one."

MODEL = Summary("model", Trained)
EVALUATION = Summary("evaluation", Evaluation)
REGISTRATION = Summary("registration", Registered)
SCREENING = Summary("screening", Screening)


def _train(task: DatasetTask[Profile]) -> None:
    options, profile = task.get(OPTIONS), task.settings
    settings = ModelSettings.model_validate(profile.model.model_dump() | options.model_settings)
    training = Training.of(open_release(task.get(FOLDER).home, task.get(RELEASE).pin), settings)
    why: str | None = "It was asked for."
    if options.only_if_needed:
        why = reason_to_retrain(training, profile.flow, *map(task.rows, (FIGURES, CAMERA_VIEWS)))
    if not why:
        task.skip(NOTHING_NEW)
        return
    training.train()
    if reason := training.why_no_model():
        task.skip(reason)
    else:
        task.put(MODEL, Trained(training.release.pin, settings, training.key, why, training.card()))


def _training(task: DatasetTask[None]) -> Training:
    folder = task.get(FOLDER)
    results = Results(folder)
    if not results.summary(MODEL) and (reason := why_no_model(results)):
        raise UsageError(f"{folder.name} has no model. {reason}")
    trained = task.get(MODEL)
    training = Training.of(open_release(folder.home, trained.release), trained.settings)
    if not (training.folder / "model").exists():
        raise UsageError(
            f"There is no model of {trained.release} with today's code and settings. "
            "Materialize the asset model first, or use `regrasp run`."
        )
    return training


def _evaluate(task: DatasetTask[None]) -> None:
    task.put(EVALUATION, _training(task).evaluate())


def _register(task: DatasetTask[None]) -> None:
    task.put(REGISTRATION, _training(task).register())


def _gate(task: DatasetTask[None]) -> None:
    home, registered = task.get(FOLDER).home, task.get(REGISTRATION)
    if registered.training_key != task.get(MODEL).key:
        raise UsageError(f"{registered.name}: its newest model is not registered. Do that first.")
    task.put(SCREENING, last_screening(home, registered) or screen(home, registered))


TRAIN = DatasetStep(
    "train",
    version=1,
    asset="model",
    description="Notices a failure, names its cause and chooses a recovery, if the data allow.",
    reads=(RELEASE, FIGURES, CAMERA_VIEWS, FOLDER, OPTIONS),
    writes=(MODEL,),
    settings=profile_keys("model", "flow"),
    work=_train,
)
EVALUATE = DatasetStep(
    "evaluate",
    version=1,
    asset="evaluation",
    description="Scores on held-out groups, beside a forest and a model of elapsed time alone.",
    reads=(MODEL, FOLDER),
    writes=(EVALUATION,),
    work=_evaluate,
)
REGISTER = DatasetStep(
    "register",
    version=1,
    asset="registration",
    description="The model in MLflow, with its scores, release digest, profile, code and seed.",
    reads=(MODEL, EVALUATION, FOLDER),
    writes=(REGISTRATION,),
    work=_register,
)
GATE = DatasetStep(
    "gate",
    version=1,
    asset="candidate",
    description="Screens the model for skill and safety, and against the champion.",
    reads=(MODEL, REGISTRATION, FOLDER),
    writes=(SCREENING,),
    work=_gate,
)

STEPS = (
    *(SCAN, IMPORT_LABELS, DECODE, KEEP_JOURNALS, KEEP_LAYOUT, FIT, FIND_COPIES),
    *(HOLD, FIND_OUTAGES, CUT, SPLIT),
    *(DEIDENTIFY, EMBED),
    STORE_REVIEWS,
    *(LABEL_SERVICE, LABEL_BY_EXAMPLE, APPLY_RULES, APPLY_PRECEDENCE),
    *(CHECK_LOGS, MEASURE_VIEWS, VALIDATE, WRITE_REPORT),
    MAKE_RELEASE,
    *(TRAIN, EVALUATE, REGISTER, GATE),
)
