"""One exported model as a node runs it: its files, its decoder and its runtime."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from regrasp.core.errors import RegraspError, UsageError
from regrasp.core.roles import Role
from regrasp.core.spelling import topic_of
from regrasp.ingest.bags.messages import Topic
from regrasp.ingest.bags.sources import MARK, possible_streams
from regrasp.profile.schema import Profile
from regrasp_node.decoder import LiveDecoder, Reading
from regrasp_runtime.manifest import PROFILE_FILE, Manifest
from regrasp_runtime.runtime import Runtime
from regrasp_runtime.watchdog import streams_of


@dataclass(frozen=True)
class Export:
    """A folder's files, whose hashes were right when they were read."""

    manifest: Manifest
    files: dict[str, bytes]

    @classmethod
    def read(cls, folder: Path) -> "Export":
        if not folder.is_dir():
            raise UsageError(f"{folder}: no such folder. Give one that `regrasp export` wrote.")
        try:
            manifest = Manifest.read(folder)
            return cls(manifest, manifest.contents(folder))
        except ValueError as error:
            raise RegraspError(str(error)) from error


def topics_named_in(references: Iterable[str | None]) -> set[str]:
    """Of a profile's `topic` and `topic:column`. A bare `column` names none."""
    named = (name for name in references if name and (":" in name or "/" in name))
    return {topic_of(name.partition(":")[0]) for name in named}


class ServedModel:
    def __init__(self, export: Export) -> None:
        self.export, self.identity = export, export.manifest.identity
        try:
            self.profile = Profile.model_validate_json(export.files[PROFILE_FILE])
            self.runtime = Runtime(export.files)
        # ONNX Runtime's errors have no base class of their own.
        except Exception as error:
            raise RegraspError(
                f"{self.identity.model} cannot be loaded. Install the version of regrasp that "
                f"exported it. The cause: {error!r}"
            ) from error
        self.decoder = LiveDecoder(self.profile, self.runtime.channels)
        self._streams_of: dict[str, set[str]] = defaultdict(set)
        for stream in self.runtime.streams:
            self._streams_of[topic_of(stream)].add(stream)
        self.inputs = set(self._streams_of)
        """The topics that the model reads."""
        self.needs = set(map(topic_of, streams_of(self.runtime.longest_gaps_ns)))
        """Those without which it is blind."""
        steady = streams_of(name for name, gap in self.runtime.longest_gaps_ns.items() if gap)
        self.sparse_inputs = self.inputs - set(map(topic_of, steady))
        """Those that may be silent for as long as nothing changes."""
        self._shared = {topic_of(stream) for stream in self.runtime.streams if MARK in stream}

    @property
    def known_topics(self) -> list[str]:
        """The topics that the profile's logs are expected to have, with its inputs last."""
        profile = self.profile
        used = (name for name, stream in profile.streams.items() if stream.role is not Role.IGNORE)
        of_labels = topics_named_in([*profile.labels.answer_columns, profile.episodes.stream])
        with_sound = (name for name in self.runtime.channels if name.endswith(":loudness"))
        sound_formats = (f"{topic_of(name).rpartition('/')[0]}/audio_info" for name in with_sound)
        return [*sound_formats, *of_labels, *map(topic_of, used), *self.inputs]

    def feed(self, topic: Topic, time_ns: int, reading: Reading | None) -> None:
        """Give the runtime a message. One that it does not read still keeps its grid running.

        The node has run the steps before it already, so no alarm is due.
        """
        runtime, stream = self.runtime, topic.name
        if reading is None:
            runtime.receive(stream, time_ns, {})
            return
        if stream in self._shared:
            names = possible_streams(stream, topic.kind, reading.cells)
            stream = next(filter(self._streams_of[stream].__contains__, names), stream)
        runtime.receive(stream, time_ns, reading.numbers)
        for frame in reading.frames:
            if frame.sample_rate_hz:
                runtime.hear(stream, time_ns, frame.data, frame.sample_rate_hz)
            else:
                runtime.see(stream, time_ns, frame.data)
