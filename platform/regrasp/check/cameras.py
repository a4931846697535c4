"""Sum up what each embedded camera shows in each episode, for the checks across logs."""

from regrasp.embed.step import EMBEDDED
from regrasp.embed.views import view_of
from regrasp.engine.step import Step
from regrasp.engine.task import DatasetTask, LogTask
from regrasp.profile.schema import Profile
from regrasp.storage.embeddings import as_stored, read_embeddings
from regrasp.storage.tables import CAMERA_VIEWS, EMBEDDINGS, EPISODES


def _with_embeddings(task: DatasetTask[Profile]) -> dict[str, list[str]]:
    """Each log that has some, with its cameras."""
    embedded = task.records(EMBEDDED)
    return {
        log_id: cameras
        for log_id in task.log_ids
        if (cameras := [camera.stream for camera in embedded.get(log_id, ()) if camera.frames])
    }


def _measure_views(task: LogTask[None]) -> None:
    rows = []
    for episode in task.episodes():
        for stream in task.argument:
            if embeddings := read_embeddings(task.lake, task.files, stream, *episode.span_ns):
                view = as_stored(view_of(embeddings)).ravel()
                rows.append({"episode_id": episode.episode_id, "stream": stream, "view": view})
    task.write(CAMERA_VIEWS, rows)


MEASURE_VIEWS = Step(
    "check.cameras",
    version=1,
    asset="camera_views",
    description="What each embedded camera shows in each episode, by which drift is noticed.",
    reads=(EMBEDDINGS, EMBEDDED, EPISODES),
    writes=(CAMERA_VIEWS,),
    select=_with_embeddings,
    work=_measure_views,
)
