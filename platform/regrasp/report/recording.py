"""An episode as a Rerun recording: cameras, clouds, poses, signals, labels and a model's score."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import Int64Array
from regrasp.core.errors import RegraspError
from regrasp.core.records import LOG_TIME, Episode, Frame, Label, Log
from regrasp.core.roles import IMAGE_ROLES, MEDIA_ROLES, Role
from regrasp.core.units import MM_PER_M, NS_PER_S
from regrasp.profile.spatial import SpatialSettings
from regrasp.report.lanes import draw_lanes
from regrasp.storage.media import frames_between
from regrasp_spatial.keypoints import VISIBLE
from regrasp_spatial.scene import Scene
from regrasp_spatial.views import sensors_of, views_of

if TYPE_CHECKING:
    from regrasp.models.interface import Prediction
    from regrasp.models.model import Model

TIMELINE = "episode"
LEVELS = {"failure": "ERROR", "safety_violation": "ERROR", "recovery": "WARN"}
UNPLOTTED = (Role.TF, Role.CALIBRATION, Role.IGNORE, *MEDIA_ROLES)
POSES_HZ = 25


@dataclass(frozen=True)
class Exhibit:
    """All of it comes from the lake, so its pictures are de-identified."""

    episode: Episode
    log: Log
    labels: Sequence[Label]
    media: pa.Table
    derived: Mapping[str, pa.Table]
    scored: "tuple[str, Prediction] | None" = None

    def frames(self, stream: str) -> Iterator[Frame]:
        return frames_between(self.media, stream, self.episode.start_ns, self.episode.end_ns)

    def scored_by(self, name: str, model: "Model") -> "Exhibit":
        return replace(self, scored=(name, model.predict(replace(self.log, frames=self.frames))))


def record(exhibit: Exhibit, out: Path | None) -> None:
    """Save the recording, or without a path open the viewer on it."""
    try:
        import rerun
    except ImportError:
        raise RegraspError('Viewing needs Rerun: pip install "regrasp[view]".') from None
    with rerun.RecordingStream("regrasp", recording_id=exhibit.episode.episode_id) as stream:
        if out:
            stream.save(out)
        else:
            stream.spawn()
        _Recorder(rerun, stream, exhibit).record()


@dataclass(frozen=True)
class _Recorder:
    rr: Any
    stream: Any
    exhibit: Exhibit

    def record(self) -> None:
        self._signals()
        self._labels()
        self._pictures()
        self._world()
        for name, table in self.exhibit.derived.items():
            for time_ns, rows in self._moments(table) if ":" not in name else ():
                self._geometry(name, time_ns, rows)
        self.stream.send_blueprint(self._blueprint())

    def _log(self, path: Sequence[str], time_ns: int, *what: Any) -> None:
        self.stream.set_time(
            TIMELINE, duration=np.timedelta64(time_ns - self.exhibit.episode.start_ns, "ns")
        )
        self.stream.log(_path(*path), *what)

    def _plot(self, path: Sequence[str], time_ns: Int64Array, values: np.ndarray) -> None:
        episode = self.exhibit.episode
        rows = (time_ns >= episode.start_ns) & (time_ns <= episode.end_ns)
        elapsed = (time_ns[rows] - episode.start_ns).astype("timedelta64[ns]")
        scalars = self.rr.Scalars.columns(scalars=values[rows].astype(np.float64))
        self.stream.send_columns(
            _path(*path), [self.rr.TimeColumn(TIMELINE, duration=elapsed)], scalars
        )

    def _signals(self) -> None:
        log, tables = self.exhibit.log, self.exhibit.derived
        plotted = {
            name: table for name, table in log.streams.items() if log.roles[name] not in UNPLOTTED
        }
        plotted |= {name: table for name, table in tables.items() if name.startswith("cleaned:")}
        for name, table in plotted.items():
            for column in table.schema:
                if not column.name.endswith("_ns") and not pa.types.is_string(column.type):
                    values = table[column.name].cast(pa.float64(), safe=False).to_numpy()
                    self._plot(("signals", name, column.name), table[LOG_TIME].to_numpy(), values)
        if self.exhibit.scored:
            model, prediction = self.exhibit.scored
            self._plot(("score", model), prediction.time_ns, prediction.score)
            for alarm in prediction.alarms:
                if self.exhibit.episode.start_ns <= alarm.time_ns <= self.exhibit.episode.end_ns:
                    text = self.rr.TextLog(f"{model}: {alarm.cause}", level="WARN")
                    self._log(("labels", "alarm"), alarm.time_ns, text)

    def _labels(self) -> None:
        for label in self.exhibit.labels:
            text = f"{label.value} ({label.source}, {label.confidence:.0%})"
            entry = self.rr.TextLog(text, level=LEVELS.get(label.kind, "INFO"))
            self._log(("labels", label.kind), label.start_ns or 0, entry)

    def _pictures(self) -> None:
        for name, role in self.exhibit.log.roles.items():
            for frame in self.exhibit.frames(name) if role in IMAGE_ROLES else ():
                if role is Role.DEPTH:
                    unit = MM_PER_M if frame.data.dtype.kind == "u" else 1
                    picture = self.rr.DepthImage(frame.data, meter=unit)
                else:
                    picture = self.rr.Image(frame.data)
                self._log(("cameras", name), frame.log_time_ns, picture)

    def _world(self) -> None:
        scene, episode = (
            Scene(self.exhibit.log, SpatialSettings(views_hz=POSES_HZ), by_tf_alone=True),
            self.exhibit.episode,
        )
        for sensor in sensors_of(scene, Role.DEPTH, Role.POINT_CLOUD):
            for view in views_of(sensor, self.exhibit.frames):
                self._log(("world", sensor.stream), view.log_time_ns, self.rr.Points3D(view.points))
        time_ns = np.arange(episode.start_ns, episode.end_ns, NS_PER_S // POSES_HZ)
        places = np.array([scene.poses(frame, time_ns)[:, :3, 3] for frame in scene.frames])
        for step, moment_ns in enumerate(time_ns.tolist() if scene.frames else ()):
            frames = self.rr.Points3D(
                places[:, step], labels=scene.frames, show_labels=False, radii=-3
            )
            self._log(("world", "frames"), moment_ns, frames)

    def _moments(self, table: pa.Table) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
        columns = {name: table[name].to_numpy() for name in table.column_names}
        times_ns, firsts, counts = np.unique(
            columns[LOG_TIME], return_index=True, return_counts=True
        )
        for time_ns, first, count in zip(times_ns.tolist(), firsts, counts, strict=True):
            if self.exhibit.episode.start_ns <= time_ns <= self.exhibit.episode.end_ns:
                yield time_ns, {name: each[first : first + count] for name, each in columns.items()}

    def _geometry(self, table: str, time_ns: int, rows: Mapping[str, np.ndarray]) -> None:
        def take(names: str) -> np.ndarray:
            return np.column_stack([rows[name] for name in names.split()])

        rr = self.rr
        if table == "skeleton":
            places = dict(zip(rows["link"], take("x y z"), strict=True))
            bones = [
                [at, places.get(parent, at)]
                for at, parent in zip(places.values(), rows["parent"], strict=True)
            ]
            self._log(("world", table), time_ns, rr.LineStrips3D(bones, radii=-2))
        elif table == "objects":
            about = {"quaternions": take("qx qy qz qw"), "labels": rows["track"].tolist()}
            boxes = rr.Boxes3D(centers=take("x y z"), sizes=take("length width height"), **about)
            self._log(("world", table), time_ns, boxes)
        elif table == "support":
            outline = np.pad(take("x y"), ((0, 0), (0, 1)))
            self._log(("world", table), time_ns, rr.LineStrips3D([[*outline, outline[0]]]))
        elif table in ("balance", "people"):
            self._log(("world", table), time_ns, rr.Points3D(take("x y z"), radii=-6))
        for camera in np.unique(rows.get("camera", [])).tolist():
            own = rows["camera"] == camera
            if table == "boxes":
                sides = take("left top right bottom")[own]
                drawn = rr.Boxes2D(
                    array=sides,
                    array_format=rr.Box2DFormat.XYXY,
                    labels=rows["track"][own].tolist(),
                )
            else:
                drawn = rr.Points2D(
                    take("column row")[own & (rows["visibility"] == VISIBLE)] + 0.5, radii=-4
                )
            self._log(("cameras", camera, table), time_ns, drawn)

    def _blueprint(self) -> Any:
        """The most telling signals are shown at first. The rest are in the recording."""
        from rerun import blueprint as layout

        log = self.exhibit.log
        seen = set(self.exhibit.media["stream"].to_pylist())
        cameras = [name for name, role in log.roles.items() if role in IMAGE_ROLES and name in seen]
        views = [layout.Spatial2DView(name=name, origin=_path("cameras", name)) for name in cameras]
        if {Role.TF, Role.DEPTH, Role.POINT_CLOUD} & set(
            log.roles.values()
        ) or "skeleton" in self.exhibit.derived:
            views.insert(0, layout.Spatial3DView(name="world", origin="/world"))
        plots = (
            [layout.TimeSeriesView(name="score", origin="/score")] if self.exhibit.scored else []
        )
        for lane in draw_lanes(log, self.exhibit.episode)[:3]:
            paths = [_path("signals", lane.stream, each.channel) for each in lane.traces]
            plots.append(layout.TimeSeriesView(name=lane.stream, origin="/signals", contents=paths))
        left = layout.Vertical(
            *([layout.Grid(*views)] if views else []),
            layout.TextLogView(name="labels", origin="/labels"),
        )
        return layout.Blueprint(layout.Horizontal(left, layout.Vertical(*plots)))


def _path(*parts: str) -> str:
    """A stream's whole name is one part, so that no camera's view takes in another below it."""
    from rerun import new_entity_path

    return str(new_entity_path([part.strip("/").replace("/", ".") or "_" for part in parts]))
