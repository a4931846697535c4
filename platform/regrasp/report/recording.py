"""An episode as a Rerun recording: signals, score, labels, cameras, and what plug-ins draw."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import Int64Array
from regrasp.core.errors import RegraspError
from regrasp.core.records import LOG_TIME, Episode, Frame, Label, Log
from regrasp.core.roles import IMAGE_ROLES, MEDIA_ROLES, Role
from regrasp.core.series import rows_between
from regrasp.core.units import MM_PER_M, NS_PER_S
from regrasp.engine.extensions import ExtensionPoint
from regrasp.report.spectrogram import spectrogram
from regrasp.report.timeline import draw_lanes
from regrasp.storage.embeddings import Embeddings
from regrasp.storage.media import frame_near, frames_between
from regrasp.storage.rows import among
from regrasp.storage.stored import write_whole
from regrasp_runtime.sound import BANDS

if TYPE_CHECKING:
    from regrasp.models.interface import Prediction
    from regrasp.models.model import Model

TIMELINE = "episode"
LEVELS = {"failure": "ERROR", "safety_violation": "ERROR", "recovery": "WARN"}
UNPLOTTED = {Role.TF, Role.CALIBRATION, Role.IGNORE, *MEDIA_ROLES} - {Role.AUDIO}
PLOTS_SHOWN = 3
ALARM_COLOUR, ALARM_SHOWN_NS = (255, 64, 0), NS_PER_S


@dataclass(frozen=True)
class EpisodeContent:
    """What there is to see of an episode. It comes from the lake, so it is de-identified."""

    episode: Episode
    log: Log
    labels: Sequence[Label]
    media: pa.Table
    derived: Mapping[str, pa.Table]
    embeddings: Callable[[str], Embeddings | None]
    """Of each camera, through the whole log."""
    scored: "tuple[str, Prediction] | None" = None

    def frames(self, stream: str) -> Iterator[Frame]:
        return frames_between(self.media, stream, *self.episode.span_ns)

    def scored_by(self, name: str, model: "Model") -> "EpisodeContent":
        prediction = model.predict(replace(self.log, frames=self.frames), self.embeddings)
        return replace(self, scored=(name, prediction))


@dataclass(frozen=True)
class Canvas:
    """The recording on which layers draw. A path begins with `world`, `cameras`, `signals`,
    `score` or `labels`, which are the viewer's panels."""

    rr: Any
    """The module `rerun`."""
    stream: Any
    content: EpisodeContent
    roots: set[str] = field(default_factory=set)
    """The first part of each path that was logged."""

    def log(self, path: Sequence[str], time_ns: int, archetype: Any) -> None:
        elapsed = np.timedelta64(time_ns - self.content.episode.start_ns, "ns")
        self.stream.set_time(TIMELINE, duration=elapsed)
        self.stream.log(entity_path(*path), archetype)
        self.roots.add(path[0])

    def plot(self, path: Sequence[str], time_ns: Int64Array, values: np.ndarray) -> None:
        """The part of a signal that lies within the episode."""
        episode = self.content.episode
        rows = (time_ns >= episode.start_ns) & (time_ns <= episode.end_ns)
        elapsed = (time_ns[rows] - episode.start_ns).astype("timedelta64[ns]")
        scalars = self.rr.Scalars.columns(scalars=values[rows].astype(np.float64))
        times = self.rr.TimeColumn(TIMELINE, duration=elapsed)
        self.stream.send_columns(entity_path(*path), [times], scalars)


@dataclass(frozen=True)
class ViewLayer:
    """Draws one part of what `regrasp view` shows."""

    name: str
    draw: Callable[[Canvas], None]


VIEW_LAYERS = ExtensionPoint("views", ViewLayer)


def record(content: EpisodeContent, out: Path | None) -> None:
    """Save the recording, or without a path open the viewer on it."""
    try:
        import rerun
    except ImportError:
        raise RegraspError('Viewing needs Rerun: pip install "regrasp[view]".') from None
    with rerun.RecordingStream("regrasp", recording_id=content.episode.episode_id) as stream:
        # Rerun's own `save` only logs a write that fails, and leaves the part that it wrote.
        encoded = rerun.binary_stream(stream) if out else None
        if not out:
            stream.spawn()
        canvas = Canvas(rerun, stream, content)
        for layer in VIEW_LAYERS.values():
            layer.draw(canvas)
        stream.send_blueprint(_blueprint(canvas))
        if out and encoded:
            write_whole(out, encoded.read() or b"")


def _draw_signals(canvas: Canvas) -> None:
    log, derived = canvas.content.log, canvas.content.derived
    plotted = {name: log.streams[name] for name in log.streams if log.roles[name] not in UNPLOTTED}
    plotted |= {name: table for name, table in derived.items() if name.startswith("cleaned:")}
    for name, table in plotted.items():
        for column in table.schema:
            if not column.name.endswith("_ns") and not pa.types.is_string(column.type):
                carried = table.select([LOG_TIME, column.name]).drop_null()
                values = carried[column.name].cast(pa.float64(), safe=False).to_numpy()
                canvas.plot(("signals", name, column.name), carried[LOG_TIME].to_numpy(), values)


def _draw_score(canvas: Canvas) -> None:
    if canvas.content.scored:
        model, prediction = canvas.content.scored
        canvas.plot(("score", model), prediction.time_ns, prediction.score)
        episode = canvas.content.episode
        for alarm in prediction.alarms:
            if episode.start_ns <= alarm.time_ns <= episode.end_ns:
                text = canvas.rr.TextLog(f"{model}: {alarm.cause}", level="WARN")
                canvas.log(("labels", "alarm"), alarm.time_ns, text)


def _draw_labels(canvas: Canvas) -> None:
    for label in canvas.content.labels:
        text = f"{label.value} ({label.source}, {label.confidence:.0%})"
        entry = canvas.rr.TextLog(text, level=LEVELS.get(label.kind, "INFO"))
        canvas.log(("labels", label.kind), label.start_ns or 0, entry)


def _draw_cameras(canvas: Canvas) -> None:
    for name, role in canvas.content.log.roles.items():
        for frame in canvas.content.frames(name) if role in IMAGE_ROLES else ():
            if role is Role.DEPTH:
                unit = MM_PER_M if frame.data.dtype.kind == "u" else 1
                picture = canvas.rr.DepthImage(frame.data, meter=unit)
            else:
                picture = canvas.rr.Image(frame.data)
            canvas.log(("cameras", name), frame.log_time_ns, picture)


def _draw_spectrograms(canvas: Canvas) -> None:
    log, episode = canvas.content.log, canvas.content.episode
    for name in _microphones(log):
        rows = log.streams[name][rows_between(log.times(name), *episode.span_ns)]
        if (picture := spectrogram(rows)) is not None:
            canvas.log(("cameras", name), episode.start_ns, canvas.rr.Image(picture))


def _microphones(log: Log) -> list[str]:
    """Known by their bands, since numbers that the profile calls sound keep the reader's role."""
    return [name for name, table in log.streams.items() if BANDS.intersection(table.column_names)]


def _draw_alarm_regions(canvas: Canvas) -> None:
    """A box on the part of each picture that drove an alarm, for a moment or until the next."""
    content, episode = canvas.content, canvas.content.episode
    alarms = content.scored[1].alarms if content.scored else ()
    within = [alarm for alarm in alarms if episode.start_ns <= alarm.time_ns <= episode.end_ns]
    ends_ns = [*(alarm.time_ns - 1 for alarm in within[1:]), episode.end_ns + 1]
    for alarm, end_ns in zip(within, ends_ns, strict=False):
        for region in alarm.regions:
            if len(rows := among(content.media, "stream", [region.stream])):
                height, width = frame_near(rows, alarm.time_ns).data.shape[:2]
                box = canvas.rr.Boxes2D(
                    array=np.multiply(region.box, [width, height, width, height]),
                    array_format=canvas.rr.Box2DFormat.XYXY,
                    labels=f"alarm: {alarm.cause}",
                    colors=ALARM_COLOUR,
                )
                path, cleared = (
                    ("cameras", region.stream, "alarm"),
                    canvas.rr.Clear(recursive=False),
                )
                canvas.log(path, alarm.time_ns, box)
                canvas.log(path, min(alarm.time_ns + ALARM_SHOWN_NS, end_ns), cleared)


def _blueprint(canvas: Canvas) -> Any:
    """The most telling signals are shown at first. The rest are in the recording."""
    from rerun import blueprint as layout

    content, log = canvas.content, canvas.content.log
    seen = set(content.media["stream"].to_pylist())
    cameras = [name for name, role in log.roles.items() if role in IMAGE_ROLES and name in seen]
    pictured = [*cameras, *_microphones(log)]
    views = [
        layout.Spatial2DView(name=name, origin=entity_path("cameras", name)) for name in pictured
    ]
    if "world" in canvas.roots:
        views.insert(0, layout.Spatial3DView(name="world", origin="/world"))
    plots = [layout.TimeSeriesView(name="score", origin="/score")] if content.scored else []
    for lane in draw_lanes(log, content.episode)[:PLOTS_SHOWN]:
        paths = [entity_path("signals", lane.stream, trace.channel) for trace in lane.traces]
        plots.append(layout.TimeSeriesView(name=lane.stream, origin="/signals", contents=paths))
    text = layout.TextLogView(name="labels", origin="/labels")
    left = layout.Vertical(layout.Grid(*views), text) if views else layout.Vertical(text)
    return layout.Blueprint(layout.Horizontal(left, layout.Vertical(*plots)))


def entity_path(*parts: str) -> str:
    """A stream's whole name is one part, so that no camera's view takes in another below it."""
    from rerun import new_entity_path

    return str(new_entity_path([part.strip("/").replace("/", ".") or "_" for part in parts]))


LAYERS = (
    ViewLayer("signals", _draw_signals),
    ViewLayer("score", _draw_score),
    ViewLayer("labels", _draw_labels),
    ViewLayer("cameras", _draw_cameras),
    ViewLayer("spectrograms", _draw_spectrograms),
    ViewLayer("alarm regions", _draw_alarm_regions),
)
