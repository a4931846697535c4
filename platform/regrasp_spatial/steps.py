"""Label in space the logs that have what it takes. The others cost nothing."""

import hashlib
from functools import partial

from regrasp.align.tf_trees import TfTrees
from regrasp.core.errors import ProfileError
from regrasp.core.labels.precedence import in_force
from regrasp.core.records import Finding
from regrasp.core.roles import Role, is_robot_description
from regrasp.engine.data import LOG, Records, RunContext, Source
from regrasp.engine.step import Step, profile_keys
from regrasp.engine.task import DatasetTask, LogTask
from regrasp.ingest.fit import GRID, with_rate
from regrasp.ingest.scan import source_of
from regrasp.profile.schema import Profile
from regrasp.storage.media import frames_between
from regrasp.storage.samples import read_clocks, write_tables
from regrasp.storage.tables import CLOCKS, DERIVED, FINDINGS, LABELS, MEDIA, STREAMS

USEFUL_ROLES = (Role.RGB, Role.DEPTH, Role.POINT_CLOUD, Role.FOOT_CONTACT)


def _read_geometry(run: RunContext) -> dict[str, bytes]:
    settings, source = run.profile.spatial, source_of(run.folder, run.profile)
    named = filter(None, [settings.urdf, *(known.mesh for known in settings.objects.values())])
    paths = {name: (source if source.is_dir() else source.parent) / name for name in named}
    for path in paths.values():
        if not path.is_file():
            raise ProfileError(f"{path}: no such file. Correct its name under [spatial].")
    return {name: path.read_bytes() for name, path in paths.items()}


GEOMETRY = Source(
    "geometry",
    _read_geometry,
    lambda files: {name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
)
MISSING = Records("missing_in_space", str, is_shown=True)
"""Why a log lacks some kind of label in space."""


def _useful(task: DatasetTask[Profile]) -> dict[str, bool]:
    """The logs to label, each with whether the profile's [spatial] section asks for that."""
    settings = task.settings.spatial
    is_asked_for = bool(settings.model_fields_set)
    if task.get(GEOMETRY) or settings.zones:
        return dict.fromkeys(task.log_ids, is_asked_for)
    streams = task.rows(STREAMS).group_by(["stream", "role"]).aggregate([("log_id", "list")])
    by_column = task.settings.streams.items()
    with_feet = {name for name, own in by_column if Role.FOOT_CONTACT in own.roles.values()}
    useful = {
        log_id
        for row in streams.to_pylist()
        if (task.settings.stream(row["stream"]).role or row["role"]) in USEFUL_ROLES
        or row["stream"] in with_feet
        or is_robot_description(row["stream"])
        for log_id in row["log_id_list"]
    }
    return {log_id: is_asked_for for log_id in task.log_ids if log_id in useful}


def _label(task: LogTask[Profile]) -> None:
    from regrasp_spatial.labelling import label_space
    from regrasp_spatial.objects import Mesh
    from regrasp_spatial.results import SpatialResults
    from regrasp_spatial.scene import Scene

    profile, files = with_rate(task.settings, task.get(GRID)), task.get(GEOMETRY)
    settings = profile.spatial
    urdf = files[settings.urdf] if settings.urdf else None
    log, times = task.log(), read_clocks(task.lake, task.files)
    start_ns, end_ns = log.span_ns
    frames = partial(frames_between, task.rows(MEDIA), start_ns=start_ns, end_ns=end_ns)
    meshes = {
        name: Mesh.parse(known.mesh, files[known.mesh]) for name, known in settings.objects.items()
    }
    labels = in_force(task.labels())
    by_robot = {
        robot: label_space(Scene(own, settings, urdf, times), profile, frames, labels, meshes)
        for robot, own in TfTrees(log).robots().items()
    }
    results = SpatialResults.of_robots(by_robot)
    task.write(LABELS, results.labels)
    write_tables(task.writer, DERIVED.name, results.tables)
    task.write(MISSING, results.missing)
    if task.argument:
        task.write(FINDINGS, (Finding("no_geometry", "warning", why) for why in results.missing))


LABEL_IN_SPACE = Step(
    "label.spatial",
    version=3,
    asset="spatial_labels",
    description="Poses, boxes, keypoints and distances, from cameras, clouds and the robot's URDF.",
    reads=(
        *(LOG, CLOCKS, MEDIA, GRID, GEOMETRY),
        LABELS.of("ingest.labels", "deidentify", "label.rules"),
    ),
    writes=(LABELS, DERIVED, FINDINGS, MISSING),
    settings=profile_keys("spatial", "safety.min_person_distance_m", "align.rate_hz"),
    select=_useful,
    work=_label,
    on_failure=Finding("unlabelled", "warning", "The log has no labels in space."),
)
