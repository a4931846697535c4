"""Keeps the motion and drops the place: positions on the Earth become metres from the first fix."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.arrays import Float64Array
from regrasp.core.records import LOG_TIME, STAMP, Log
from regrasp.core.roles import Role, words_of
from regrasp.privacy.coordinates import (
    FAR_M,
    LATITUDE_WORDS,
    LONGITUDE_WORDS,
    TOKEN,
    TRAVEL_WORDS,
    Coordinate,
    NumericColumn,
    find_coordinates,
    paired_angles,
    says_place,
    spaced_names,
)
from regrasp.privacy.personal import PLACE_WORDS

FROM_START = "from_start."
EQUATOR_RADIUS_M, ECCENTRICITY_SQUARED = 6_378_137.0, 6.694_379_990_14e-3
METRES_PER_DEGREE = np.radians(EQUATOR_RADIUS_M)
DECIMALS = 4
DIRECTIONS = {"latitude": "north_m", "longitude": "east_m", "up": "up_m"}
UNSAID_WORDS = {
    *(*PLACE_WORDS, *LATITUDE_WORDS, *LONGITUDE_WORDS, *"xyz012"),
    *("deg", "dd", "rad", "data", "value", "altitude", "alt", "m"),
}
EARTH_FRAMES = {"earth", "ecef", "utm", "wgs"}
NUMBER = r"[-+]?\d{1,7}\.\d+"
WRITTEN_PAIR = (
    rf"^(?:(?i:point) ?z? ?)?[(\[]? ?(?P<first>{NUMBER})[,; ] ?(?P<second>{NUMBER})"
    r"(?:[,; ] ?[-+]?[\d.]+)? ?[)\]]?$"
)

IsKept = Callable[[str, str], bool]
Changes = dict[str, dict[str, Float64Array]]
"""For each column that goes, what takes its place."""


def is_from_start(channel: str) -> bool:
    """Whether `stream:channel` was shifted. No model may read it, as the robot gives raw values."""
    return f":{FROM_START}" in channel


def without_places(log: Log, is_kept: IsKept) -> tuple[Log, list[str]]:
    """The log without its places, and as `stream:column` those of which the motion is left."""
    tables = {name: _with_pairs_parsed(name, table, is_kept) for name, table in log.streams.items()}
    spaced = spaced_names(name for table in tables.values() for name in table.column_names)
    columns = {
        stream: [
            NumericColumn(stream, name, log.roles[stream], cells, spaced.get(name))
            for name, cells in zip(table.column_names, table.columns, strict=True)
            if name not in (LOG_TIME, STAMP) and not is_kept(stream, name)
        ]
        for stream, table in tables.items()
    }
    paired = paired_angles(column for own in columns.values() for column in own)
    found = {
        stream: find_coordinates([column for column in own if column.is_numeric], paired)
        for stream, own in columns.items()
    }
    origins = _Origins([coordinate for own in found.values() for coordinate in own])
    streams, shifted = {}, []
    for stream, table in tables.items():
        own = columns[stream]
        telling = (column for column in own if _gives_place_away(column, column in paired))
        changes: Changes = {column.name: {} for column in telling}
        for coordinate in found[stream]:
            changes |= origins.moved(coordinate, table)
        changes |= {column.name: {} for column in own if _is_transform_to_earth(column)}
        shifted += [f"{stream}:{name}" for name, new in changes.items() if new]
        changed = _changed(table, changes)
        if not changes or set(changed.column_names) - {LOG_TIME, STAMP}:
            streams[stream] = changed
    return replace(log, streams=streams), shifted


class _Origins:
    """A log's first fix. All its streams share it, so that they still agree with each other."""

    def __init__(self, found: Sequence[Coordinate]) -> None:
        self._known: dict[str, list[Float64Array]] = {}
        angles = (coordinate for coordinate in found if coordinate.system == "latitude")
        latitudes = (angle.columns[0].typical * angle.scale for angle in angles)
        self._latitude = next(filter(None, latitudes), None)

    def moved(self, coordinate: Coordinate, table: pa.Table) -> Changes:
        """Fixes further than 1,000 km from the rest are no fixes, and would show the origin."""
        columns, system = coordinate.columns, coordinate.system
        metres_per_unit = coordinate.scale * self._metres_per_unit(system)
        values = np.column_stack([column.values for column in columns]) * metres_per_unit
        typical = np.array([column.typical for column in columns]) * metres_per_unit
        if system == "longitude":
            turn_m = 360 * self._metres_per_unit(system)
            values = typical + (values - typical + turn_m / 2) % turn_m - turn_m / 2
        reach_m = np.minimum(10 * FAR_M, np.maximum(np.abs(typical).max() / 2, FAR_M))
        is_fix = (np.abs(values - typical) < reach_m).all(axis=1)
        has_motion = len(is_fix) > 1 or columns[0].role is Role.TF
        if not (is_fix.any() and has_motion):
            return {column.name: {} for column in columns}
        origin = self._origin(system, values[is_fix.argmax()])
        moved = np.where(is_fix[:, None], values - origin, np.nan)
        changes: Changes = {}
        if system == "ecef":
            moved = moved @ _east_north_up(origin).T
            changes |= _local_orientation(columns[0], table, _east_north_up(origin))
        names = _new_names(coordinate)
        for column, name, metres in zip(columns, names, moved.round(DECIMALS).T, strict=True):
            changes[column.name] = {name: metres}
        return changes

    def _metres_per_unit(self, system: str) -> float:
        """On the WGS 84 ellipsoid. A longitude without a latitude has no length."""
        if system not in ("latitude", "longitude"):
            return 1.0
        if self._latitude is None:
            return np.nan
        latitude = np.radians(self._latitude)
        flattened = 1 - ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
        along = (1 - ECCENTRICITY_SQUARED) / flattened if system == "latitude" else np.cos(latitude)
        return float(METRES_PER_DEGREE * along / np.sqrt(flattened))

    def _origin(self, system: str, first: Float64Array) -> Float64Array:
        known = self._known.setdefault(system, [])
        known.append(first)
        return next(origin for origin in known if np.abs(origin - first).max() < FAR_M / 2)


def _east_north_up(origin: Float64Array) -> Float64Array:
    """The rows are these directions at a point, in ECEF."""
    up = origin * [1, 1, 1 / (1 - ECCENTRICITY_SQUARED)]
    east = np.cross([0, 0, 1], up)
    axes = np.array([east, np.cross(up, east), up])
    return np.asarray(axes / np.linalg.norm(axes, axis=1, keepdims=True))


def _local_orientation(x_column: NumericColumn, table: pa.Table, axes: Float64Array) -> Changes:
    """Make an ECEF orientation local and drop its covariance, since both reveal the place."""
    from scipy.spatial.transform import Rotation

    stem = x_column.name[:-1].replace("translation", "rotation").replace("position", "orientation")
    names = [stem + axis for axis in "xyzw"]
    if not set(names) <= set(table.column_names):
        return {}
    poses = np.column_stack([np.asarray(table[name].to_numpy(), np.float64) for name in names])
    is_given = np.linalg.norm(poses, axis=1) > 0
    poses[is_given] = (Rotation.from_matrix(axes) * Rotation.from_quat(poses[is_given])).as_quat()
    # A pose that says nothing would come out as the turn itself, which is the place.
    is_blank = np.abs(np.asarray(table[names[-1]].to_numpy(), np.float64)) == 1
    poses[is_blank] = 0, 0, 0, 1
    changes: Changes = {name: {} for name in table.column_names if "pose.covariance" in name}
    changes |= {name: {_prefixed(x_column, name): poses[:, at]} for at, name in enumerate(names)}
    return changes


def _new_names(coordinate: Coordinate) -> list[str]:
    first = coordinate.columns[0]
    if coordinate.system in DIRECTIONS and first.words.isdisjoint({"utm"}):
        return [_by_direction(first, DIRECTIONS[coordinate.system])]
    if coordinate.system == "ecef" and "ecef" in first.words and first.role is not Role.TF:
        return [_by_direction(first, direction) for direction in ("east_m", "north_m", "up_m")]
    return [_prefixed(column, column.name) for column in coordinate.columns]


def _by_direction(column: NumericColumn, direction: str) -> str:
    tokens = TOKEN.findall(column.english_name)
    said = (word for word in tokens if word.lower() not in UNSAID_WORDS)
    return FROM_START + ".".join([*said, direction])


def _prefixed(column: NumericColumn, name: str) -> str:
    """A transform keeps its name, by which the tree is built. No model reads one."""
    return name if column.role is Role.TF else FROM_START + name


def _changed(table: pa.Table, changes: Changes) -> pa.Table:
    if not changes:
        return table
    columns: dict[str, pa.Array] = {}
    for name, cells in zip(table.column_names, table.columns, strict=True):
        if name not in changes:
            columns[name] = cells
        for new, values in changes.get(name, {}).items():
            unused = f"{new}.{len(columns)}" if new in columns else new
            columns[unused] = pa.array(values, from_pandas=True)
    return pa.table(columns)


def _gives_place_away(column: NumericColumn, is_paired: bool) -> bool:
    if column.role is Role.GPS:
        words = column.words | words_of(column.stream)
        return not column.is_numeric or "ecef" in words or column.words.isdisjoint(TRAVEL_WORDS)
    return column.role is not Role.TF and says_place(column.words, is_paired)


def _is_transform_to_earth(column: NumericColumn) -> bool:
    """A transform whose child is the Earth's frame holds the place in its rotation too."""
    child = re.search(r"->(.*)\.(translation|rotation)\.", column.name)
    return bool(column.role is Role.TF and child and words_of(child[1]) & EARTH_FRAMES)


def _with_pairs_parsed(stream: str, table: pa.Table, is_kept: IsKept) -> pa.Table:
    """A place written as text, such as "48.137, 11.575", as two columns of numbers."""
    for column in table.schema:
        if pa.types.is_string(column.type) and not is_kept(stream, column.name):
            for parsed in _parsed_pair(stream, column.name, table[column.name]):
                table = table.append_column(parsed.name, parsed.cells)
    return table


def _parsed_pair(stream: str, name: str, cells: pa.ChunkedArray) -> list[NumericColumn]:
    first = next((cell.as_py() for cell in cells.drop_null()[:1]), "")
    if not re.match(WRITTEN_PAIR, first):
        return []
    pairs = pc.extract_regex(cells, WRITTEN_PAIR)
    parts = [pc.struct_field(pairs, at).cast(pa.float64()) for at in (0, 1)]
    if first.lower().startswith("point"):
        parts.reverse()
    columns = [NumericColumn(stream, f"{name}.{at}", Role.SIGNAL, parts[at]) for at in (0, 1)]
    return columns if find_coordinates(columns) else []
