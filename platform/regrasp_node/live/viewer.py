"""The worker that draws the masked pictures, the geometry and the model's state into Rerun."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import rerun as rr
from rerun import blueprint as layout

from regrasp.core.arrays import Float64Array
from regrasp.core.errors import RegraspError
from regrasp.core.journal import Event
from regrasp.core.units import NS_PER_S
from regrasp.report.recording import entity_path
from regrasp_node.live.overlay import Outlines, ZoneOutline, as_stream, in_picture, placed_camera
from regrasp_node.live.parcels import (
    Health,
    MaskedPicture,
    Notice,
    Parcel,
    Report,
    Score,
    Setup,
    Tick,
    Withheld,
)
from regrasp_node.live.recent import RecentLog
from regrasp_node.live.serving import serve
from regrasp_node.live.status import AMBER, GREEN, RED, Status, log_entry
from regrasp_node.observer import Message

BATCHES = rr.ChunkBatcherConfig(flush_tick=0.05)
TIMELINE = "robot"
KEPT_NS = 6 * NS_PER_S
"""The geometry of a frame is kept while the frame is masked."""
REDRAW_NS = NS_PER_S // 10
STALE_NS = 10 * NS_PER_S
PLOTTED_S = 30
BONE_COLOUR, SHAPE_COLOUR = (0, 220, 255), (0, 220, 255, 110)
GREY, WHITE = (170, 170, 170), (255, 255, 255)
NO_CAMERA = "No picture has come. Name a camera's topic with --camera."

EntityPath = tuple[str, ...]


class Viewer:
    grace_s = 4.0

    def __init__(self, setup: Setup) -> None:
        self._recent, self._status = RecentLog(setup, KEPT_NS), Status()
        self._pictures: dict[str, MaskedPicture] = {}
        self._cameras: list[str] = []
        self._faults: dict[str, str] = {}
        self._shown: set[EntityPath] = set()
        self._drawn_ns = 0
        self.stream = rr.RecordingStream("regrasp-robot", batcher_config=BATCHES)
        self._notices = [Notice(f"The live picture is at {serve(self.stream, setup.port)}")]
        self.stream.send_blueprint(_blueprint([]))
        for name, colour in ("score", GREEN), ("threshold", RED):
            line = rr.SeriesLines(colors=colour, names=name, widths=2)
            self.stream.log(entity_path("score", name), line, static=True)

    @property
    def problems(self) -> list[str]:
        return [*self._faults.values(), *[NO_CAMERA] * (not self._status.health.frames)]

    def take(self, parcels: list[Parcel]) -> Iterator[Report]:
        notices, self._notices = self._notices, []
        yield from notices
        self._recent.add(parcels)
        for parcel in parcels:
            if isinstance(parcel, Score):
                self._draw_score(parcel)
            elif isinstance(parcel, MaskedPicture):
                self._draw_picture(parcel)
            elif isinstance(parcel, Withheld):
                self._take_down(parcel.stream)
            elif isinstance(parcel, Health):
                self._status.health = parcel
            elif not isinstance(parcel, Setup | Tick | Message):
                self._draw_event(parcel)
        if self._recent.now_ns - self._drawn_ns >= REDRAW_NS:
            self._drawn_ns = self._recent.now_ns
            self._draw_world()
            self._draw_status()

    def _log(self, path: EntityPath, time_ns: int, archetype: Any) -> None:
        self.stream.set_time(TIMELINE, timestamp=np.datetime64(time_ns, "ns"))
        self.stream.log(entity_path(*path), archetype)
        self._shown.add(path)

    def _draw_score(self, score: Score) -> None:
        self._status.score = score.value
        self._log(("score", "score"), score.time_ns, rr.Scalars(score.value))
        if model := self._status.model:
            self._log(("score", "threshold"), score.time_ns, rr.Scalars(model.threshold))

    def _draw_event(self, event: Event) -> None:
        self._status.note(event)
        self._drawn_ns = 0
        if entry := log_entry(event):
            self._log(("events",), event.time_ns, rr.TextLog(entry[0], level=entry[1]))

    def _draw_picture(self, picture: MaskedPicture) -> None:
        stream = picture.stream
        if stream not in self._cameras:
            self._cameras.append(stream)
            self.stream.send_blueprint(_blueprint(self._cameras))
        self._pictures[stream] = picture
        image = rr.EncodedImage(contents=picture.jpeg, media_type="image/jpeg")
        self._log(("cameras", stream), picture.time_ns, image)
        drawn = {}
        try:
            drawn = self._overlay(picture)
            self._faults.pop(stream, None)
        except RegraspError as error:
            self._faults[stream] = f"No skeleton or zone is drawn over {stream}: {error}"
        self._log_all(("cameras", stream, "overlay"), picture.time_ns, drawn)

    def _overlay(self, picture: MaskedPicture) -> dict[str, Any]:
        """As things stood when the picture was taken, so that the lines lie on the robot."""
        if not self._recent.covers(picture.taken_ns):
            raise RegraspError(f"masking it takes over {KEPT_NS // NS_PER_S} s.")
        scenes = self._recent.scenes({picture.stream: as_stream(picture)}).values()
        scene = next(scene for scene in scenes if picture.stream in scene.log.streams)
        camera = placed_camera(scene, picture.stream)
        outlines = Outlines.of(scene, picture.taken_ns)
        bones, shapes = (in_picture(camera, own) for own in (outlines.bones, outlines.shapes))
        zones = [(zone, line) for zone in outlines.zones for line in in_picture(camera, zone.lines)]
        longest_last = sorted(zones, key=lambda own: len(own[1]))
        middles = {zone.name: line.mean(axis=0) for zone, line in longest_last}
        return {
            "shapes": rr.LineStrips2D(shapes, colors=SHAPE_COLOUR, radii=-0.5),
            "skeleton": rr.LineStrips2D(bones, colors=BONE_COLOUR, radii=-2),
            "zones": rr.LineStrips2D(
                [line for _, line in zones], colors=[_colour(zone) for zone, _ in zones], radii=-1.5
            ),
            "names": rr.Points2D(
                np.reshape(list(middles.values()), (-1, 2)),
                colors=WHITE,
                labels=list(middles),
                show_labels=True,
                radii=-1,
            ),
        }

    def _log_all(self, parent: EntityPath, time_ns: int, drawn: dict[str, Any]) -> None:
        if not drawn:
            self._clear(parent, time_ns)
        for name, archetype in drawn.items():
            self._log((*parent, name), time_ns, archetype)

    def _clear(self, parent: EntityPath, time_ns: int) -> None:
        for path in [path for path in self._shown if path[: len(parent)] == parent]:
            self._log(path, time_ns, rr.Clear())
            self._shown.remove(path)

    def _take_down(self, stream: str) -> None:
        """An old picture must not pass for a live one."""
        self._faults.pop(stream, None)
        if picture := self._pictures.pop(stream, None):
            self._clear(("cameras", stream), max(self._recent.now_ns, picture.time_ns + 1))

    def _draw_world(self) -> None:
        now_ns = self._recent.now_ns
        self._faults.pop("", None)
        try:
            for robot, scene in self._recent.scenes().items():
                outlines = Outlines.of(scene, now_ns)
                self._log_all(("world", robot or "robot"), now_ns, _in_space(outlines))
        except RegraspError as error:
            self._faults[""] = f"No skeleton is drawn: {error}"

    def _draw_status(self) -> None:
        now_ns = self._recent.now_ns
        text = self._status.text(now_ns)
        self._log(("status",), now_ns, rr.TextDocument(text, media_type="text/plain"))
        for stream, picture in list(self._pictures.items()):
            if now_ns - picture.time_ns > STALE_NS:
                self._take_down(stream)
            else:
                self._log_all(("cameras", stream, "state"), now_ns, self._state_over(picture))

    def _state_over(self, picture: MaskedPicture) -> dict[str, Any]:
        """A frame in the state's colour, its words, and the score as a bar with the threshold."""
        width, height = picture.size
        status, banner = self._status, self._status.banner(self._recent.now_ns)
        frame = [(0, 0), (width, 0), (width, height), (0, height), (0, 0)]
        bars: list[tuple[Any, Sequence[int]]] = [(frame, banner.colour)]
        if status.model and status.score is not None and not status.blind:
            share = min(max(status.score / (2 * status.model.threshold or 1), 0), 1)
            left, length, row, tick = 0.05 * width, 0.9 * width, 0.95 * height, 0.025 * height
            bars += [
                ([(left + share * length, row), (left + length, row)], GREY),
                ([(left, row), (left + share * length, row)], RED if share >= 0.5 else GREEN),
                ([(width / 2, row - tick), (width / 2, row + tick)], RED),
            ]
        lines, colours = zip(*bars, strict=True)
        words = rr.Points2D(
            [(width / 2, 0)], labels=[banner.text], show_labels=True, colors=WHITE, radii=-1
        )
        strips = rr.LineStrips2D(list(lines), colors=list(colours), radii=-3)
        return {"bars": strips, "words": words}


def _colour(zone: ZoneOutline) -> tuple[int, int, int]:
    return RED if zone.is_violated else AMBER


def _in_space(outlines: Outlines) -> dict[str, Any]:
    def lines(ends: Float64Array, colours: Any, width: float) -> Any:
        return rr.LineStrips3D(list(ends), colors=colours, radii=-width)

    zones = np.concatenate([np.empty((0, 2, 3)), *(zone.lines for zone in outlines.zones)])
    return {
        "skeleton": lines(outlines.bones, BONE_COLOUR, 2),
        "shapes": lines(outlines.shapes, SHAPE_COLOUR, 0.5),
        "zones": lines(zones, [_colour(zone) for zone in outlines.zones for _ in zone.lines], 1.5),
    }


def _blueprint(cameras: Sequence[str]) -> Any:
    pictures = [
        layout.Spatial2DView(name=name, origin=entity_path("cameras", name)) for name in cameras
    ]
    boundary = layout.TimeRangeBoundary.cursor_relative
    recently = layout.VisibleTimeRange(TIMELINE, start=boundary(seconds=-PLOTTED_S), end=boundary())
    score = layout.TimeSeriesView(name="score", origin="/score", time_ranges=recently)
    world = layout.Spatial3DView(name="world", origin="/world")
    status = layout.TextDocumentView(name="status", origin="/status")
    events = layout.TextLogView(
        name="events",
        origin="/events",
        columns=layout.TextLogColumns(text_log_columns=["LogLevel", "Body"]),
    )
    left = layout.Vertical(layout.Grid(*pictures or [world]), events, row_shares=[3, 1])
    right = layout.Vertical(status, *[world] * bool(pictures), score)
    return layout.Blueprint(
        layout.Horizontal(left, right, column_shares=[2, 1]),
        layout.TimePanel(timeline=TIMELINE, state="collapsed"),
        collapse_panels=True,
    )
