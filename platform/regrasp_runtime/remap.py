"""A robot's names for topics and fields, where they differ from those that the model learned."""

from collections.abc import Collection, Iterable, Mapping
from typing import TypeVar

Value = TypeVar("Value")


class Remap:
    """Maps `topic` to `stream`, and `topic:field` to `stream:channel`. Other names stay."""

    def __init__(self, names: Mapping[str, str] | None = None) -> None:
        self.streams: dict[str, str] = {}
        self.fields: dict[str, dict[str, tuple[str, str]]] = {}
        for source, target in (names or {}).items():
            topic, _, field = source.rpartition(":")
            stream, _, channel = target.rpartition(":")
            if bool(topic) != bool(stream) or not (field and channel):
                raise ValueError(
                    f'Cannot remap "{source}" to "{target}". Give two topics, as in /ft=/wrench, '
                    "or two fields, as in /ft:wrench.force.x=/wrench:fx."
                )
            if topic:
                self.fields.setdefault(topic, {})[field] = stream, channel
            else:
                self.streams[source] = target

    @classmethod
    def parse(cls, rules: Iterable[str]) -> "Remap":
        """From `ROBOT=MODEL`, or from `MODEL:=ROBOT` as ROS writes it."""
        names: dict[str, str] = {}
        for rule in rules:
            pair = rule.split(":=")[::-1] if ":=" in rule else rule.split("=")
            if len(pair) != 2:
                raise ValueError(f'"{rule}" is no remapping. Write one such as /ft=/wrench.')
            source, target = map(str.strip, pair)
            if names.setdefault(source, target) != target:
                raise ValueError(f'"{source}" is remapped twice. Keep one of the two.')
        return cls(names)

    def stream(self, topic: str) -> str | None:
        """The model's name for a topic. None if another topic has taken this one's place."""
        if topic in self.streams:
            return self.streams[topic]
        return None if topic in self.streams.values() else topic

    def apply(self, topic: str, values: Mapping[str, Value]) -> dict[str, Mapping[str, Value]]:
        """A message's values under the model's names, by stream."""
        stream, fields = self.stream(topic), self.fields.get(topic)
        if not fields:
            return {stream: values} if stream else {}
        renamed: dict[str, dict[str, Value]] = {}
        if stream and (rest := {name: values[name] for name in values if name not in fields}):
            renamed[stream] = rest
        for field, (target, channel) in fields.items():
            if field in values:
                renamed.setdefault(target, {})[channel] = values[field]
        return dict(renamed)

    def require_known(self, streams: Collection[str]) -> None:
        """Refuse a target that is none of these, since its messages would go nowhere."""
        by_field = (stream for fields in self.fields.values() for stream, _ in fields.values())
        for target in (*self.streams.values(), *by_field):
            if target not in streams:
                raise ValueError(
                    f'Cannot remap to "{target}": the model has no such stream. Its name comes '
                    f"second, and is one of: {', '.join(sorted(streams))}."
                )
