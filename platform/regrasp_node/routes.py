"""The robot's topics under the names that the model knows."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from math import isfinite

from regrasp.core.errors import UsageError, list_choices
from regrasp.core.spelling import topic_of
from regrasp.ingest.bags.messages import Topic
from regrasp_node.decoder import Reading
from regrasp_runtime.remap import Remap

REMAPPED_TYPE = "regrasp.Remapped"
ANY_OBJECT = b'{"type": "object"}'


def absolute(name: str) -> str:
    """A stream's name as a topic. Those of a table or an old bag lack the first slash."""
    return "/" + name.lstrip("/")


class Routes:
    """It is made anew for each set of models, as it depends on the names that they know."""

    def __init__(self, remap: Remap, known: Iterable[str]) -> None:
        """Of two spellings of one topic among the `known`, the later holds."""
        self._own = {absolute(name): name for name in known}
        names = {absolute(topic): self._known(name) for topic, name in remap.streams.items()}
        for topic, fields in remap.fields.items():
            for field, (stream, channel) in fields.items():
                names[f"{absolute(topic)}:{field}"] = f"{self._known(stream)}:{channel}"
        self._remap = Remap(names)
        self.targets = {topic_of(name.partition(":")[0]) for name in names.values()}
        self.renamed = cache(self._renamed)
        replaced = set(map(absolute, self._remap.streams.values()))
        self.topics = (set(self._own) - replaced) | {*self._remap.streams, *self._remap.fields}

    def _renamed(self, topic: Topic) -> Topic | None:
        """None if another topic has taken this one's place."""
        name = absolute(topic.name)
        own = self._remap.stream(name if name in self._remap.streams else self._own.get(name, name))
        return replace(topic, name=own) if own else None

    def has_remapped_fields(self, topic: Topic) -> bool:
        return bool(self._remap.fields) and absolute(topic.name) in self._remap.fields

    def by_field(self, topic: Topic, reading: Reading) -> Iterator[tuple[Topic, Reading, bytes]]:
        """A message as one of flat JSON for each stream that has fields of it.

        It is recorded so, since the next model must find the same channels in the logs.
        """
        name = absolute(topic.name)
        for stream, numbers in self._remap.apply(name, reading.numbers).items():
            if stream != name or name in self._own:
                finite = {field: value for field, value in numbers.items() if isfinite(value)}
                as_json = Topic(stream, REMAPPED_TYPE, "json", "jsonschema", ANY_OBJECT)
                yield as_json, Reading(numbers), json.dumps(finite).encode()

    def _known(self, name: str) -> str:
        if (topic := absolute(topic_of(name))) not in self._own:
            raise UsageError(
                f'Cannot remap to "{name}": the model has no such stream. Its name comes second, '
                f"and is one of: {list_choices(name, self._own.values())}."
            )
        return self._own[topic] + name.removeprefix(topic_of(name))
