"""The containers, as the reader knows them."""

from functools import partial

from regrasp.ingest.containers.hdf5 import find_hdf5, open_hdf5
from regrasp.ingest.containers.lerobot import open_lerobot
from regrasp.ingest.containers.lerobot_index import find_lerobot
from regrasp.ingest.containers.reading import identify_recording, read_recording, recording_frames
from regrasp.ingest.containers.rlds import find_rlds, open_rlds
from regrasp.ingest.source import Format

CONTAINER_FORMATS = tuple(
    Format(
        name,
        find,
        partial(read_recording, opener),
        partial(recording_frames, opener),
        partial(identify_recording, opener),
    )
    for name, find, opener in [
        ("lerobot", find_lerobot, open_lerobot),
        ("rlds", find_rlds, open_rlds),
        ("hdf5", find_hdf5, open_hdf5),
    ]
)
