"""Label in space the logs that have what it takes. The others cost nothing."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

from regrasp.core.errors import ProfileError
from regrasp.core.labels.precedence import in_force
from regrasp.core.records import Finding
from regrasp.core.roles import Role, is_robot_description
from regrasp.flow.intake import source_of
from regrasp.flow.state import State
from regrasp.flow.work import Job, Step, Tally, run_step, same_inputs
from regrasp.profile.schema import Profile
from regrasp.storage.files import LogWriter, read_files
from regrasp.storage.media import frames_between
from regrasp.storage.rows import read_labels
from regrasp.storage.samples import read_clocks, write_tables

SPATIAL = Step(
    "spatial",
    version=1,
    activity="Labelling in space",
    upstream=("ingest", "import", "align", "redact", "rules"),
)
USEFUL_ROLES = (Role.RGB, Role.DEPTH, Role.POINT_CLOUD, Role.FOOT_CONTACT)


def label_in_space(state: State) -> Tally:
    profile, log_ids = state.profile, state.passed("rules")
    settings = profile.spatial
    named = [settings.urdf, *(each.mesh for each in settings.objects.values())]
    files = {name: _read(state, name) for name in named if name}
    useful: defaultdict[str, bool] = defaultdict(lambda: bool(files or settings.zones))
    for row in state.read("streams", log_ids).select(["log_id", "stream", "role"]).to_pylist():
        role = profile.roles.get(row["stream"], row["role"])
        useful[row["log_id"]] |= role in USEFUL_ROLES or is_robot_description(row["stream"])
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    read = settings, hashes, profile.roles, profile.safety.min_person_distance_m
    inputs = same_inputs([each for each in log_ids if useful[each]], read)
    return run_step(state, SPATIAL, inputs, partial(_label, profile, files))


def _read(state: State, name: str) -> bytes:
    source = source_of(state.folder, state.profile)
    path = (source if source.is_dir() else source.parent) / name
    if not path.is_file():
        raise ProfileError(f"{path}: no such file. Correct its name under [spatial].")
    return path.read_bytes()


def _label(
    profile: Profile, files: Mapping[str, bytes], job: Job, writer: LogWriter
) -> dict[str, Any]:
    from regrasp_spatial.labelling import label_space
    from regrasp_spatial.meshes import Mesh
    from regrasp_spatial.scene import Scene

    settings, media = profile.spatial, read_files(job.lake, "media", job.files)

    urdf = files[settings.urdf].decode("utf-8-sig") if settings.urdf else None
    scene = Scene(job.stored_log(profile), settings, urdf, read_clocks(job.lake, job.files))
    start_ns, end_ns = scene.log.span_ns
    frames = partial(frames_between, media, start_ns=start_ns, end_ns=end_ns)
    meshes = {
        name: Mesh.parse(each.mesh, files[each.mesh]) for name, each in settings.objects.items()
    }
    results = label_space(
        scene, profile, frames, in_force(read_labels(job.lake, job.files)), meshes
    )
    writer.write_records("labels", results.labels)
    write_tables(writer, "derived", results.tables)
    # Whoever has set nothing under [spatial] may not want these labels at all.
    if settings.model_fields_set:
        writer.write_records(
            "findings", (Finding("no_geometry", "warning", x) for x in results.missing)
        )
    return {"missing": results.missing}
