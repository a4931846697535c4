"""The bag formats, as the reader knows them."""

from functools import partial

from regrasp.ingest.bags.finding import find_bags
from regrasp.ingest.bags.reading import bag_frames, read_bag
from regrasp.ingest.bags.storage.storages import STORAGES
from regrasp.ingest.source import Format

BAG_FORMATS = tuple(
    Format(
        storage.name,
        partial(find_bags, storage),
        partial(read_bag, storage),
        partial(bag_frames, storage),
    )
    for storage in STORAGES
)
