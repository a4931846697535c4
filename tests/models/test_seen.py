"""What a model has seen of another release, where ids and names do not tell."""

from types import SimpleNamespace

import pyarrow as pa
import pytest

from regrasp.align.grouping import day_of
from regrasp.core import schemas
from regrasp.core.records import Episode
from regrasp.core.units import NS_PER_DAY, NS_PER_S
from regrasp.evaluation.seen import Recordings, Seen, seen_in

NOON_NS = 20_000 * NS_PER_DAY + NS_PER_DAY // 2
DAY_S = NS_PER_DAY // NS_PER_S


def episode(log, start_s, end_s, split="test", group=None):
    name = f"{log} from {start_s}"
    start_ns, end_ns = (NOON_NS + seconds * NS_PER_S for seconds in (start_s, end_s))
    return Episode(name, log, log, start_ns, end_ns, group or f"log-{name}", split)


def release(pin, *episodes):
    parts = {
        "episodes": pa.Table.from_pylist(list(map(vars, episodes))),
        "labels": schemas.LABELS.empty_table(),
    }
    files = {own.log_id: [SimpleNamespace(owner=pin.partition("@")[0])] for own in episodes}
    return SimpleNamespace(pin=pin, part=parts.get, files=files)


OWN = release(
    "cell@1",
    episode("long", 0, 10, "train"),
    episode("long", 10, 20),
    episode("short", 100, 110, "validation"),
    episode("dated", DAY_S, DAY_S + 10, "train", day_of(NOON_NS + NS_PER_DAY)),
    *(episode(f"more-{hour}", hour * 3600, hour * 3600 + 10, "train") for hour in range(1, 5)),
)


@pytest.mark.parametrize(
    ("pin", "other", "expected"),
    [
        ("cell@2", episode("long", 0, 10), Seen.LEARNED),
        ("cell@2", episode("long", 9, 20), Seen.RECORDING),
        ("cell@2", episode("long", 10, 15, "train"), None),
        ("cell@2", episode("short", 112, 120), Seen.RECORDING),
        ("cell@2", episode("second-recorder", 101, 111), Seen.TIME),
        ("twin@1", episode("another-robot", 101, 111), None),
        ("cell@2", episode("same-day", DAY_S + 600, DAY_S + 610), Seen.GROUP),
        ("cell@2", episode("next-day", 2 * DAY_S, 2 * DAY_S + 10), None),
    ],
)
def test_an_episode_is_seen_by_its_recording_its_time_or_its_day(pin, other, expected):
    assert seen_in(release(pin, other), OWN, Recordings(())).get(other.episode_id) is expected
