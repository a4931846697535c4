"""The bag formats, as the reader knows them."""

from functools import partial

from regrasp.logs.bags.finding import find_bags
from regrasp.logs.bags.reading import bag_frames, read_bag
from regrasp.logs.bags.storage.table import STORAGES
from regrasp.logs.source import Format

BAG_FORMATS = tuple(
    Format(each.name, partial(find_bags, each), partial(read_bag, each), partial(bag_frames, each))
    for each in STORAGES
)
