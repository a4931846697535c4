"""Store how a LeRobot source arranged each log, and the task that any container states."""

from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

import numpy as np

from regrasp.core.records import Finding
from regrasp.core.spelling import in_natural_order
from regrasp.engine.data import RAW_LOG, SECRET
from regrasp.engine.step import Step
from regrasp.engine.task import DatasetTask, LogTask
from regrasp.ingest.containers.formats import OPENERS
from regrasp.ingest.containers.lerobot import TIME, read_episode, scalars
from regrasp.ingest.containers.lerobot_index import folder_of
from regrasp.ingest.containers.lerobot_meta import TASK, read_tasks
from regrasp.ingest.containers.recording import StepValues
from regrasp.ingest.containers.timing import Timing
from regrasp.ingest.decode import OTHER_COLUMNS, DecodeSettings
from regrasp.ingest.errors import DamageError
from regrasp.ingest.layout.features import features_of, stated_in, texts_of
from regrasp.ingest.layout.wording import VALUE, Texts, Wording, is_instruction
from regrasp.ingest.scan import log_source
from regrasp.ingest.stored_names import PEOPLE_IN_LABELS, PEOPLE_IN_LOGS
from regrasp.profile.schema import Profile
from regrasp.storage.layouts import LAYOUTS, NO_TASK, Layout
from regrasp.storage.outages import suppress_damage
from regrasp.storage.stored import content_key
from regrasp.storage.tables import STREAMS

LEROBOT = "lerobot"


def _with_a_layout(task: DatasetTask[Profile]) -> dict[str, tuple[str, str, str]]:
    """Text is no part of a log's id, so its files' state and its dataset's words enter the key."""
    logs = {key: log for key, log in task.intake.logs.items() if log.format in OPENERS}
    others = task.records(OTHER_COLUMNS) if logs else {}
    description: Callable[[Path], str] = cache(_description)
    chosen = {}
    for log_id, log in logs.items():
        if log.format == LEROBOT:
            chosen[log_id] = log.fingerprint, log.part, description(log.paths[0].parent)
        elif any(
            VALUE in own.columns and is_instruction(own.stream) for own in others.get(log_id, ())
        ):
            chosen[log_id] = log.fingerprint, log.part, ""
    return chosen


def _description(chunk: Path) -> str:
    with suppress_damage(DamageError, OSError, ValueError, AttributeError):
        folder = folder_of(chunk)
        return content_key(repr(stated_in(folder)), repr(read_tasks(folder)))
    return ""


def _keep_layout(task: LogTask[DecodeSettings]) -> None:
    layout = _of_lerobot(task) if task.arrival.format == LEROBOT else _of_instructions(task)
    task.write(LAYOUTS, [layout.as_row()] if layout else [])


KEEP_LAYOUT = Step(
    "ingest.layout",
    version=1,
    asset="layouts",
    description="The features of a LeRobot source, and the tasks that containers state.",
    reads=(RAW_LOG, STREAMS, SECRET, OTHER_COLUMNS, PEOPLE_IN_LOGS, PEOPLE_IN_LABELS),
    writes=(LAYOUTS,),
    settings=DecodeSettings.of,
    select=_with_a_layout,
    work=_keep_layout,
    on_failure=Finding(
        "no_layout", "info", "The log's task and features could not be stored for a LeRobot export."
    ),
)


def _of_lerobot(task: LogTask[DecodeSettings]) -> Layout:
    episode = read_episode(log_source(task.arrival), task.settings.profile.logs)
    columns, folder = episode.columns, episode.dataset.folder
    timed = Timing(episode.log).of(episode.steps)
    rows = episode.steps.numbers if timed.rows is None else timed.rows
    texts = {name: column.take(rows).to_pylist() for name, column in texts_of(episode).items()}
    wording = _wording(task, texts)
    robot_type, stated = stated_in(folder)
    features = features_of(episode, stated)

    listed = read_tasks(folder)
    numbers = scalars(TASK, columns[TASK])[rows] if TASK in columns else np.full(len(rows), NO_TASK)
    task_index = np.nan_to_num(numbers, nan=NO_TASK).astype(np.int64)
    used = set(task_index.tolist())
    for name in (name for name, feature in features.items() if feature.refers_to_tasks):
        used.update(scalars(name, columns[name].drop_null()).astype(np.int64).tolist())
    return Layout(
        timed.received_ns,
        task_index,
        {number: wording.task(listed[number]) for number in sorted(used) if number in listed},
        episode.dataset.info.fps,
        robot_type and wording.robot_type(robot_type),
        scalars(TIME, columns[TIME])[rows] if TIME in columns else np.empty(0),
        features,
        wording.texts(),
    )


def _of_instructions(task: LogTask[DecodeSettings]) -> Layout | None:
    """Of several streams of instructions, the first that says anything counts."""
    source = log_source(task.arrival)
    with OPENERS[source.format](source, task.settings.profile.logs) as recording:
        streams = {
            name: stream
            for name, stream in recording.streams.items()
            if isinstance(stream, StepValues) and stream.is_text
        }
        timing = Timing(recording)
    texts = {name: stream.values[:, 0].tolist() for name, stream in streams.items()}
    stored = _wording(task, texts).texts()
    for name in _instructions_among(stored):
        timed = timing.of(streams[name].steps)
        order = range(len(stored[name])) if timed.rows is None else timed.rows.tolist()
        sentences = [stored[name][row] for row in order]
        if tasks := dict(enumerate(dict.fromkeys(filter(None, sentences)))):
            numbers = {sentence: number for number, sentence in tasks.items()}
            task_index = np.array([numbers.get(sentence or "", NO_TASK) for sentence in sentences])
            return Layout(timed.received_ns, task_index, tasks)
    return None


def _instructions_among(streams: Iterable[str]) -> list[str]:
    """A stream that is called an instruction comes before one such as `task_name`."""
    names = sorted(filter(is_instruction, streams), key=in_natural_order)
    return sorted(names, key=lambda name: "instruction" not in name.lower())


def _wording(task: LogTask[DecodeSettings], texts: Texts) -> Wording:
    people = [*task.records(PEOPLE_IN_LOGS), *task.records(PEOPLE_IN_LABELS)]
    return Wording(task.settings, task.get(SECRET), texts, people)
