"""Ingestion's readers, for messages that come from no file."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from regrasp.ingest.bags.bag import Bag
from regrasp.ingest.bags.messages import MessageBatch, Topic
from regrasp.ingest.bags.topic_reader import TopicReader
from regrasp.profile.logs import LogSettings
from regrasp_node.observer import Message


class Readers:
    """The rows of images lack the figures that take their pixels."""

    def __init__(self, settings: LogSettings) -> None:
        self._bag = Bag(lambda file, budget: iter(()), (), settings)
        self._readers: dict[Topic, TopicReader] = {}

    def open(self, messages: Sequence[Message]) -> tuple[TopicReader, MessageBatch]:
        """Messages of one topic as a batch, with its reader."""
        topic, payloads = messages[0].topic, [message.payload for message in messages]
        self._bag.budget.renew(sum(map(len, payloads)))
        if topic not in self._readers:
            self._readers[topic] = TopicReader(topic, self._bag, measures=False)
        time_ns = np.array([message.time_ns for message in messages], np.int64)
        serials, data = np.arange(len(messages)), pa.array(payloads, pa.large_binary())
        return self._readers[topic], MessageBatch(topic, serials, time_ns, time_ns, data)
