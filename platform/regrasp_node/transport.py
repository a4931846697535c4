"""What the node needs of a middleware. A transport moves bytes, and knows nothing of models."""

from collections.abc import Callable, Collection
from typing import Literal, Protocol

from regrasp.ingest.bags.messages import Topic

Encoding = Literal["cdr", "ros1"]
Deliver = Callable[[Topic, bytes], None]
"""Takes a serialised message as it arrives, from any thread, and returns at once."""
Trigger = Callable[[], tuple[bool, str]]
"""Answers a `std_srvs/Trigger` call with its `success` and `message`."""


class Transport(Protocol):
    encoding: Encoding

    def subscribe(self, names: Collection[str], deliver: Deliver) -> None:
        """Deliver these topics from now on, whenever their publishers appear.

        It may be called again with more names. A `Topic` has the publisher's type, and that type's
        definition if the middleware or the installation knows it.
        """

    def advertise(self, topic: Topic) -> None:
        """Let subscribers connect before the first message. The topic has its `.msg` text."""

    def publish(self, topic: Topic, payload: bytes) -> None:
        """Send a serialised message of an advertised topic, reliably and without waiting."""

    def serve(self, name: str, trigger: Trigger) -> None:
        """Offer a `std_srvs/Trigger` service."""

    def lost(self) -> int:
        """How many messages, or datagrams of them, are known to have been lost on the way."""

    def close(self) -> None: ...
