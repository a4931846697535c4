"""The last seconds of a robot's geometry as a log, so that the flow's own code places the robot."""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa

from regrasp.align.tf_trees import TfTrees
from regrasp.core.errors import RegraspError
from regrasp.core.records import LOG_TIME, Log, group_by
from regrasp.core.roles import Role, edge_of, is_robot_description
from regrasp.core.units import NS_PER_S
from regrasp.ingest.bags.columns import merge
from regrasp.ingest.bags.roles import role_of
from regrasp.ingest.bags.topic_reader import SERIAL
from regrasp.ingest.limits import MOST_BATCH_CELLS
from regrasp_node.live.parcels import Parcel, Setup, Tick
from regrasp_node.live.readers import Readers
from regrasp_node.observer import Message
from regrasp_spatial.scene import Scene

TRIM_NS = NS_PER_S
MOST_OLD_ROWS = 512
"""Of a stream of transforms, whose frames may have ever new names."""
NO_URDF = "no URDF has come on /robot_description. Publish it, or give the file with --urdf."


class RecentLog:
    def __init__(self, setup: Setup, kept_ns: int) -> None:
        self.setup, self.now_ns = setup, 0
        self.undecodable: dict[str, str] = {}
        """The streams of which the latest messages could not be read, each with why."""
        self._kept_ns, self._trimmed_ns = kept_ns, 0
        self._readers = Readers(setup.profile.logs)
        self._tables: dict[str, pa.Table] = {}
        self._roles: dict[str, Role] = {}

    def add(self, parcels: Iterable[Parcel]) -> None:
        """What was added the last time is kept whole until now, however much it was."""
        if self.now_ns - self._trimmed_ns >= TRIM_NS:
            self._trim()
        messages = []
        for parcel in parcels:
            if isinstance(parcel, Setup):
                self.setup = parcel
            elif isinstance(parcel, Tick):
                self.now_ns = max(self.now_ns, parcel.time_ns)
            elif isinstance(parcel, Message):
                messages.append(parcel)
        for own in group_by(messages, lambda message: message.topic).values():
            self._append(own)

    def covers(self, time_ns: int) -> bool:
        return time_ns >= self._trimmed_ns - self._kept_ns

    def scenes(self, cameras: Mapping[str, pa.Table] | None = None) -> dict[str, Scene]:
        """One for each robot with a tf tree of its own, as in the flow."""
        profile, cameras = self.setup.profile, cameras or {}
        streams = {**self._tables, **cameras}
        roles = {name: self._roles.get(name, Role.RGB) for name in streams}
        log = profile.assign_roles(Log("the robot", "live", streams, {}, roles))
        robots = TfTrees(log).robots()
        return {name: Scene(own, profile.spatial, self.setup.urdf) for name, own in robots.items()}

    def _append(self, messages: list[Message]) -> None:
        topic = messages[0].topic
        try:
            reader, batch = self._readers.open(messages)
            tables = [table.drop_columns(SERIAL) for table in reader.tables(batch)]
            undecoded, reader.undecoded = reader.undecoded, 0
            if undecoded == len(messages):
                raise RegraspError(reader.cause)
            earlier = [self._tables[topic.name]] if topic.name in self._tables else []
            table = merge([*earlier, *tables], MOST_BATCH_CELLS)
        except (RegraspError, ValueError) as error:
            self.undecodable[topic.name] = f"{topic.name} cannot be decoded: {error}."
            return
        self.undecodable.pop(topic.name, None)
        role = self._roles[topic.name] = role_of(topic, table, is_media=False)
        if not _is_sorted(table):
            table = table.sort_by(LOG_TIME)
        is_latest_alone = role is Role.CALIBRATION or is_robot_description(topic.name)
        kept = table.take([len(table) - 1]) if is_latest_alone else table
        self._tables[topic.name] = kept.combine_chunks()

    def _trim(self) -> None:
        self._trimmed_ns = self.now_ns
        for name, table in list(self._tables.items()):
            old = int(table[LOG_TIME].to_numpy().searchsorted(self.now_ns - self._kept_ns))
            if not old or self._roles[name] is Role.CALIBRATION or is_robot_description(name):
                continue
            rows = np.concatenate([_ends_of_edges(table[:old]), np.arange(old, len(table))])
            if len(kept := table.take(rows)):
                filled = [
                    column for column in kept.column_names if kept[column].null_count < len(kept)
                ]
                self._tables[name] = kept.select(filled)
            else:
                del self._tables[name]


def _is_sorted(table: pa.Table) -> bool:
    return bool((np.diff(table[LOG_TIME].to_numpy()) >= 0).all())


def _ends_of_edges(old: pa.Table) -> np.ndarray:
    """The first and the last row of each transform.

    By those two, one that is static or has never moved stays in force, and any other grows stale.
    """
    held = (
        old[name].is_valid().to_numpy().nonzero()[0] for name in old.column_names if edge_of(name)
    )
    ends = [row for rows in held if len(rows) for row in (rows[0], rows[-1])]
    return np.unique(np.array(ends, np.int64))[-MOST_OLD_ROWS:]
