"""What follows a node's work beside the model: the recorder, the publisher and the live picture."""

from dataclasses import dataclass
from typing import Protocol

from regrasp.core.journal import Event
from regrasp.ingest.bags.messages import Topic


@dataclass(frozen=True, slots=True)
class Message:
    """A serialised message. Its topic has the name that the model knows it by."""

    topic: Topic
    time_ns: int
    payload: bytes
    is_sparse: bool = False
    """Whether the model holds its values until the next one, however late that comes."""


class Observer(Protocol):
    """It is called in the node's thread and in order of time, so it must never wait."""

    def message(self, message: Message) -> None: ...

    def score(self, time_ns: int, score: float) -> None:
        """The model's newest score, whenever it has run more steps."""

    def event(self, event: Event) -> None: ...

    def close(self) -> None: ...
