"""The messages of one stream by receive time, however the files order them."""

from collections.abc import Iterator

import numpy as np

from regrasp.core.errors import UnreadableLogError
from regrasp.ingest.bags.bag import Bag
from regrasp.ingest.bags.buffers import contents, edges_of
from regrasp.ingest.bags.messages import MessageBatch, Topic
from regrasp.ingest.limits import MIB

MOST_HELD_BYTES = 256 * MIB


def in_time_order(bag: Bag, stream: str) -> Iterator[MessageBatch]:
    """The messages in batches, which are as long as the file's order allows.

    A first pass finds the order. In the second, a message that comes early is held until its turn.
    One that is more than `MOST_HELD_BYTES` early is left for a further pass.
    """

    def wanted(topic: Topic) -> bool:
        return topic.name == stream

    listed = [
        np.stack([piece.serial, piece.log_time_ns, np.diff(contents(piece.payloads)[1])])
        for piece in bag.pieces(wanted)
    ]
    if not listed:
        return
    serials, times, sizes = np.concatenate(listed, axis=1)
    order = np.lexsort((serials, times))
    turn_of = {serial: turn for turn, serial in enumerate(serials[order].tolist())}
    bytes_before = edges_of(sizes[order])
    due = 0
    while due < len(order):
        held: dict[int, MessageBatch] = {}
        first = due
        for piece in bag.again().pieces(wanted):
            turns = [turn_of.get(serial) for serial in piece.serial.tolist()]
            if not held and turns == list(range(due, due + len(turns))):
                due += len(turns)
                yield piece
                continue
            for row, serial in enumerate(piece.serial.tolist()):
                turn = turn_of.get(serial, -1)
                if turn >= due and bytes_before[turn] - bytes_before[due] <= MOST_HELD_BYTES:
                    held[turn] = piece[row : row + 1]
                while due in held:
                    yield held.pop(due)
                    due += 1
        if due == first:
            raise UnreadableLogError(f"{stream}: its log changed while it was read. Try again.")
