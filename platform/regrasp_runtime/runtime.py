"""Run an exported model message by message.

runtime = Runtime.load("exported")
alarms = runtime.receive("/wrench", time_ns, {"wrench.force.x": 1.2, ...})
response = runtime.respond(recovering=None)
assert not runtime.blind
"""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regrasp_runtime.alarms import Alarm, AlarmFilter, AlarmTiming, cause_named, driving_channels
from regrasp_runtime.arrays import BoolArray, Float32Array, FloatArray
from regrasp_runtime.blend import Blend, Term
from regrasp_runtime.camera_channels import COMPONENTS_FILE
from regrasp_runtime.cameras import Cameras
from regrasp_runtime.envelope import Envelope, jumps_of, raised
from regrasp_runtime.graphs import MOTION_GRAPH, Graphs
from regrasp_runtime.hold import NS_PER_S, LiveHold
from regrasp_runtime.inputs import Difference, InputMap
from regrasp_runtime.manifest import MANIFEST_FILE, Identity, Manifest
from regrasp_runtime.remap import Remap
from regrasp_runtime.responder import CALL_FOR_HELP, Responder
from regrasp_runtime.saliency import driving_regions
from regrasp_runtime.scans import FIRST_BEAM, nearest_returns
from regrasp_runtime.situation import SITUATION_GRAPH, Situations, first_choice
from regrasp_runtime.sound import SoundFigures
from regrasp_runtime.watchdog import Watchdog, streams_of

FORMAT, OLDEST_FORMAT = 6, 2
SETTINGS_FILE = "model.json"
STEPS_BETWEEN_CHUNKS = 2
LAST_CHUNK_STEPS = 8
"""A motion this near its end is not planned again, so a brief sign of the end is enough."""
MOST_SETS_OF_FIELDS = 4096


@dataclass(frozen=True)
class Response:
    """A recovery's name, or "give_up": stop, and ask a person."""

    recovery: str
    motion: FloatArray | None = None
    """If asked for and learned: the next grid steps x `Runtime.commands`."""


class Runtime:
    """Gives the alarms that `regrasp predict` gives of a log of the same messages.

    Times are receive times in nanoseconds, in order. The grid starts at the first message.
    """

    def __init__(self, files: Mapping[str, bytes], remap: Mapping[str, str] | None = None) -> None:
        self._settings = settings = json.loads(files[SETTINGS_FILE])
        if not OLDEST_FORMAT <= settings["format"] <= FORMAT:
            raise ValueError("This model was exported with another runtime. Use the one beside it.")
        self._graphs = Graphs(files, **settings["graphs"])
        self._cameras = Cameras(files, settings["cameras"], settings.get("backbone"))
        inputs, blend, envelope = settings["inputs"], settings["blend"], settings["envelope"]
        differences = tuple(Difference(**pair) for pair in inputs["differences"])
        self._input_map = InputMap(**inputs | {"differences": differences})
        self._blend = Blend(**blend | {"terms": tuple(Term(**term) for term in blend["terms"])})
        self._envelope = Envelope(**envelope) if envelope else None
        self.channels: tuple[str, ...] = tuple(settings["channels"])
        self.commands = tuple(self.channels[place] for place in settings["commands"])
        offsets = np.array(self._input_map.offsets or [0.0] * len(self.channels))
        self._command_offsets = offsets[settings["commands"]]
        self.streams = streams_of(self.channels)
        self.causes: tuple[str, ...] = tuple(settings["causes"])
        self.recoveries: tuple[str, ...] = tuple(settings["recoveries"])
        shape = len(self.causes), len(self.recoveries)
        self._usual_merits = np.array(settings["merits"], np.float32).reshape(shape)
        windows = settings.get("situation_windows")
        self._situations = Situations(files[SITUATION_GRAPH], windows) if windows else None
        self.threshold: float = settings["threshold"]
        self.reminder_ns = round(settings["alarm_timing"]["reminder"] * settings["step_ns"])
        """An alarm is repeated after this long, while the score stays high."""
        self.context_ns = round(settings.get("context_s", 0) * NS_PER_S)
        """How far back the model looks."""
        silence_ns = settings["silent_steps"] * settings["step_ns"]
        self.longest_gaps_ns: Mapping[str, int | None] = settings.get(
            "longest_gaps_ns", dict.fromkeys(self.channels, silence_ns)
        )
        self.identity: Identity | None = None
        """Which registered model this is, if it was loaded from a folder that says so."""
        self._remap = Remap(remap)
        self._remap.require_known(self.streams)
        # As in `predict`, letter case does not count where that leaves no doubt.
        folded = Counter(name.casefold() for name in self.channels)
        self._place_of = {
            spelling: place
            for place, name in enumerate(self.channels)
            for spelling in (name, name.casefold())
            if spelling == name or folded[spelling] == 1
        }
        self._places: dict[tuple[str, ...], tuple[NDArray[np.intp], NDArray[np.intp]]] = {}
        self.reset()

    @classmethod
    def load(cls, folder: str | Path, remap: Mapping[str, str] | None = None) -> "Runtime":
        """Read the folder that `regrasp export` wrote. A wrong hash raises ValueError.

        `remap` gives the model's name for each `topic` or `topic:field` that the robot calls
        otherwise.
        """
        folder = Path(folder)
        if not (folder / MANIFEST_FILE).exists():
            # Earlier versions wrote none, and their folders still run.
            paths = [folder / SETTINGS_FILE, *folder.glob("*.onnx"), *folder.glob(COMPONENTS_FILE)]
            return cls({path.name: path.read_bytes() for path in paths}, remap)
        manifest = Manifest.read(folder)
        runtime = cls(manifest.contents(folder), remap)
        runtime.identity = manifest.identity
        return runtime

    @property
    def blind(self) -> list[str]:
        """The streams that the model needs and has not had lately, or only with the wrong fields.

        Time passes with each message and each `advance`, so call that when nothing arrives.
        """
        return streams_of(self.overdue)

    @property
    def overdue(self) -> list[str]:
        """The channels for whose lack those streams are blind."""
        return self._watchdog.overdue(self._now_ns)

    @property
    def next_step_ns(self) -> int | None:
        """When the next step ends. None before the first message, and in a long silence."""
        if self._origin_ns is None or self._next > self._newest + self._settings["silent_steps"]:
            return None
        return int(self._origin_ns + self._next * self._settings["step_ns"])

    def reset(self, first_step_ns: int | None = None) -> None:
        """Forget all messages, as at the start of a log. Another's grid may be continued."""
        settings = self._settings
        self.score = 0.0
        """The failure score of the newest step, from 0 to 1."""
        self._hold = LiveHold(len(self.channels))
        self._watchdog = Watchdog(self.channels, self.longest_gaps_ns)
        self._now_ns = 0
        self._sounds: defaultdict[str, SoundFigures] = defaultdict(SoundFigures)
        self._cameras.reset()
        self._graphs.reset()
        self._raw_scores = np.zeros((self._blend.memory, len(self._blend.terms)), np.float32)
        self._previous = np.full(len(self.channels), np.nan, np.float32)
        self._still = np.zeros((1, len(self.channels)), np.float32)
        self._alarm_filter = AlarmFilter(AlarmTiming(**settings["alarm_timing"]), len(self.causes))
        pace = settings["deliberation_steps"], settings["rate_hz"]
        self._responder = Responder(self.recoveries, self._usual_merits, *pace)
        self._levels: deque[Float32Array] = deque(
            maxlen=self._situations.memory if self._situations else 0
        )
        self._origin_ns = first_step_ns
        self._next = self._newest = self._steps_run = 0
        self._features: Float32Array | None = None
        self._moving: dict[str, Any] = {}

    def receive(self, stream: str, time_ns: int, values: Mapping[str, float]) -> list[Alarm]:
        """Take a message, and return the alarms of the steps that ended before it."""
        return self._take(time_ns, self._remap.apply(stream, values))

    def see(self, stream: str, time_ns: int, pixels: NDArray[Any]) -> list[Alarm]:
        """Take a frame: height x width x RGB, or depth in uint16 millimetres or float metres."""
        own = self._remap.stream(stream)
        return self._take(
            time_ns, {own: self._cameras.measure(own, time_ns, pixels)} if own else {}
        )

    def hear(self, stream: str, time_ns: int, samples: NDArray[Any], rate_hz: int) -> list[Alarm]:
        """Take a microphone's message: samples, or samples x channels, as floats or as PCM."""
        return self.receive(stream, time_ns, self._sounds[stream].measure(samples, rate_hz))

    def advance(self, time_ns: int) -> list[Alarm]:
        """Run the steps up to a time, by which every message must have been given."""
        self._now_ns = max(self._now_ns, time_ns)
        if self._origin_ns is None:
            return []
        step_ns, first = self._settings["step_ns"], self._next
        self._next = max(first, (time_ns - self._origin_ns) // step_ns + 1)
        if self._next == first:
            return []
        # As on the grid of a log, a long silence has no steps.
        stop = min(self._next, self._newest + self._settings["silent_steps"] + 1)
        steps = (self._step(self._origin_ns + step * step_ns) for step in range(first, stop))
        return [alarm for alarm in steps if alarm]

    def finish(self) -> list[Alarm]:
        """Run the step that holds the last message."""
        return self.advance((self._origin_ns or 0) + self._newest * self._settings["step_ns"])

    def respond(self, recovering: str | None, *, with_motion: bool = False) -> Response | None:
        """What to do now, or None to go on. `recovering` is the recovery under way, if any."""
        if self._responder.has_evidence and recovering is None:
            self._responder.merits = self._merits_now()
        choice = self._responder.respond(recovering is not None)
        if choice == CALL_FOR_HELP or not with_motion or not self.commands:
            return Response(choice) if choice else None
        if choice:
            levels = self._hold.last[self._settings["commands"]] - self._command_offsets
            commands = levels.astype(np.float32)
            number = np.array(self._settings["recoveries"].index(choice))
            start = {"start": self._features, "commands": commands, "recovery": number}
            self._moving = {"name": choice, "began": self._steps_run, "feed": start}
        elif not self._moving or recovering != self._moving["name"]:
            return None
        return self._next_chunk()

    def _take(self, time_ns: int, by_stream: Mapping[str, Mapping[str, float]]) -> list[Alarm]:
        if self._origin_ns is None:
            self._origin_ns, self._now_ns = time_ns + self._settings["rounding_ns"], time_ns
        alarms = self.advance(time_ns - 1)
        self._newest = self._next
        for stream, values in by_stream.items():
            if FIRST_BEAM in values:
                nearest = nearest_returns(values, as_stored=self._settings.get("as_stored", True))
                values = {**values, **{name: float(metres) for name, metres in nearest.items()}}
            sources, targets = self._places.get(key := (stream, *values)) or self._find_places(key)
            if len(targets):
                readings = np.array(list(values.values()), np.float64)[sources]
                self._watchdog.receive(self._hold.receive(targets, readings), time_ns)
        return alarms

    def _find_places(self, key: tuple[str, ...]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Of a stream and its fields: which fields are channels, and the places of those."""
        if len(self._places) >= MOST_SETS_OF_FIELDS:
            self._places.clear()
        names, place_of = [f"{key[0]}:{field}" for field in key[1:]], self._place_of.get
        exact = [place_of(name, -1) for name in names]
        taken = set(exact)
        loose = [place_of(name.casefold(), -1) for name in names]
        pairs = zip(exact, loose, strict=True)
        found = np.array([own if alike in taken else max(own, alike) for own, alike in pairs], int)
        self._places[key] = np.flatnonzero(found >= 0), found[found >= 0]
        return self._places[key]

    def _merits_now(self) -> Float32Array:
        if not self._situations:
            return self._usual_merits
        return self._situations.merits(self._usual_merits, np.array(self._levels))

    def _first_choice(self, cause: str) -> str | None:
        if self._situations and cause in self.causes:
            return first_choice(self._merits_now()[self.causes.index(cause)], self.recoveries)
        usual: dict[str, str | None] = self._settings["first_choices"]
        return usual.get(cause)

    def _next_chunk(self) -> Response | None:
        moving, elapsed = self._moving, self._steps_run - self._moving["began"]
        if elapsed < moving.get("due", 0):
            return None
        moving["due"] = elapsed + STEPS_BETWEEN_CHUNKS
        feed = moving["feed"] | {"now": self._features, "elapsed": np.array(elapsed, np.float32)}
        chunk, steps_left = self._graphs.run(MOTION_GRAPH, feed)
        if steps_left <= LAST_CHUNK_STEPS:
            chunk, self._moving = chunk[: max(round(float(steps_left)), 1)], {}
        return Response(moving["name"], chunk + self._command_offsets)

    def _step(self, time_ns: int) -> Alarm | None:
        settings, blend, step = self._settings, self._blend, self._steps_run
        self._steps_run += 1
        readings, has_news = self._hold.step()
        held = self._input_map.centred(readings[:, None])
        inputs = self._input_map.apply(held)
        self._levels.append(inputs[0, 0])
        raw, causes, recognised, self._features = self._graphs.step(inputs, readings[:1])
        self._raw_scores[:-1] = self._raw_scores[1:]
        self._raw_scores[-1] = blend.squashed(raw[0])
        evidence = blend.newest_evidence(self._raw_scores)
        score, threshold = blend.score(blend.pool(evidence)), settings["threshold"]
        excess, is_unheard_of = self._excess(held, has_news)
        is_only_excess = score <= threshold or is_unheard_of[0]
        self.score = float(raised(score, np.fmax.reduce(excess[0]), threshold))
        is_alarming, recognised = self.score > threshold, recognised & (not is_only_excess)
        self._responder.watch(is_alarming, bool(recognised[0]), causes[0])
        for _, known in self._alarm_filter.alarms([step] * is_alarming, causes, recognised):
            parts = excess[0]
            if not is_only_excess:
                by_input = blend.shares(evidence) @ self._graphs.drivers()
                parts = self._input_map.attribute(by_input, held[0, 0])
            cause = cause_named(known, self.causes)
            recovery = self._first_choice(cause)
            drivers = driving_channels(parts, self.channels)
            regions = driving_regions(parts, self.channels, drivers, self._cameras.components)
            return Alarm(time_ns, self.score, cause, recovery, drivers, regions)
        return None

    def _excess(self, held: Float32Array, has_news: BoolArray) -> tuple[Float32Array, BoolArray]:
        if self._envelope is None:
            return np.zeros_like(self._still), np.zeros(1, np.bool_)
        jumps, self._previous = jumps_of(held, self._previous), held[0, 0]
        self._still = (self._still + has_news) * (jumps == 0)
        return self._envelope.excess(held, jumps, self._still)
