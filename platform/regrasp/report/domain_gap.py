"""The domain gap between two releases' sensors, such as the sim-to-real gap."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from regrasp.core.errors import UsageError, list_choices
from regrasp.report.camera_gap import CameraGap, camera_gaps
from regrasp.report.friction import Friction, JointChannels, JointRows, estimate_friction
from regrasp.report.pairing import Pairing
from regrasp.report.recordings import Recordings
from regrasp.report.sensor_statistics import BANDS_HZ, ChannelFigures, Samples, SensorStatistics
from regrasp.storage.embeddings import embedded_streams
from regrasp.storage.release import Release

WIDEST_GAP = 1000.0
SHORTEST_LATENCY_S = 1e-4
DOUBT_SIGMAS = 2
EFFORT = ":effort."
"""What stands between a stream and a joint's name, in the channels of a ROS `JointState`."""


@dataclass(frozen=True)
class ChannelGap:
    """One channel in both releases. Each gap is the greater figure over the lesser."""

    channel: str
    counterpart: str
    a: SensorStatistics
    b: SensorStatistics
    gaps: dict[str, float]
    widest: str
    factor: float


@dataclass(frozen=True)
class FrictionGap:
    """One joint, by the channel of its effort. A text says why its friction does not show."""

    channel: str
    counterpart: str
    a: Friction | str
    b: Friction | str
    factor: float | None
    """Between the two efforts at a speed midway between the usual ones."""


@dataclass(frozen=True)
class DomainGap:
    a: str
    b: str
    channels: list[ChannelGap]
    """The widest gap first."""
    joints: list[FrictionGap]
    only_in_a: list[str]
    only_in_b: list[str]
    cameras: Sequence[CameraGap]


@dataclass(frozen=True)
class Measurements:
    """Of one side, under its own names."""

    name: str
    channels: Mapping[str, ChannelFigures]
    friction: Mapping[str, Friction | str]
    """By the channel of the effort."""


def measure_gaps(a: Release, b: Release, pairing: Pairing, *, held_out: bool = False) -> DomainGap:
    """Compare the channels that are paired. With `held_out`, only B's test episodes are read."""
    ours, theirs = Recordings.of(a), Recordings.of(b, ["test"] if held_out else None)
    if pairing != Pairing():
        pairing.check(a.pin, _names_in(a), b.pin, _names_in(b))
    cameras = camera_gaps(a, b, pairing.renames)
    our_joints, their_joints = paired_joints(ours.channels, theirs.channels, pairing)
    measured = measure(ours, our_joints, Pairing()), measure(theirs, their_joints, pairing)
    return gaps_between(*measured, pairing, cameras)


def gaps_between(
    a: Measurements, b: Measurements, pairing: Pairing, cameras: Sequence[CameraGap] = ()
) -> DomainGap:
    ours, theirs = a.channels, b.channels
    pairs = {name: pairing.counterpart(name) for name in ours}
    shared = {name: other for name, other in pairs.items() if other in theirs}
    if not (shared or any(gap.change for gap in cameras)):
        raise UsageError(
            f"{a.name} and {b.name} share no channel. Pair streams or channels with --match A=B. "
            f"{a.name} has: {list_choices('', ours)}. {b.name} has: {list_choices('', theirs)}."
        )
    gaps = [_gap(name, other, ours[name], theirs[other]) for name, other in shared.items()]
    gaps.sort(key=lambda gap: -gap.factor)
    joints = [
        _friction_gap(name, other, a.friction[name], b.friction[other])
        for name, other in shared.items()
        if name in a.friction and other in b.friction
    ]
    apart = sorted(ours.keys() - shared), sorted(theirs.keys() - set(shared.values()))
    return DomainGap(a.name, b.name, gaps, joints, *apart, cameras)


def paired_joints(
    in_a: Collection[str], in_b: Collection[str], pairing: Pairing
) -> tuple[list[JointChannels], list[JointChannels]]:
    """The joints whose effort and velocity are paired, if either side is a ROS `JointState`."""
    pairs = {name: other for name in in_a if (other := pairing.counterpart(name)) in in_b}
    if found := list(_joints_among(pairs)):
        return [ours for ours, _ in found], [theirs for _, theirs in found]
    found = list(_joints_among({other: name for name, other in pairs.items()}))
    return [ours for _, ours in found], [theirs for theirs, _ in found]


def measure(logs: Recordings, joints: Sequence[JointChannels], pairing: Pairing) -> Measurements:
    """Each log is read once. The pairing gives only the factors on its channels."""
    scales = {name: pairing.scale_of(name) or 1 for name in logs.channels}
    figures: defaultdict[str, list[ChannelFigures]] = defaultdict(list)
    rows: dict[str, list[JointRows]] = {joint.effort: [] for joint in joints}
    of_joints = {name for joint in joints for name in vars(joint).values()}
    for log in logs.logs():
        kept = {}
        for name, scale in scales.items():
            if samples := Samples.of(log, name, scale):
                figures[name].append(ChannelFigures.of(samples))
                if name in of_joints:
                    kept[name] = samples
        velocities = [kept.get(joint.velocity) for joint in joints]
        positions = [kept.get(joint.position) for joint in joints if joint.position]
        for joint in joints:
            if joint.effort in kept and joint.velocity in kept:
                own = kept[joint.effort], kept[joint.velocity]
                rows[joint.effort].append(JointRows.of(*own, velocities, positions))
    medians = {name: ChannelFigures.median(own) for name, own in figures.items()}
    return Measurements(logs.name, medians, {name: estimate_friction(rows[name]) for name in rows})


def speed_between(a: Friction, b: Friction) -> float:
    """The speed at which two joints' friction is compared."""
    return math.sqrt(a.speed * b.speed)


def spectrum_lines(gap: ChannelGap, width: int, height: int) -> list[str]:
    """Both spectra as the points of SVG polylines, on shared logarithmic axes."""
    with np.errstate(divide="ignore"):
        levels = np.log([gap.a.spectrum, gap.b.spectrum])
    seen = np.isfinite(levels)
    if not seen.any():
        return ["", ""]
    x = np.linspace(0, width, len(BANDS_HZ))
    y = height * (levels[seen].max() - levels) / (np.ptp(levels[seen]) or 1)
    return [
        " ".join(f"{across:.0f},{down:.1f}" for across, down in zip(x[row], line[row], strict=True))
        for line, row in zip(y, seen, strict=True)
    ]


def _names_in(release: Release) -> set[str]:
    """Its channels, and its cameras with embeddings, which may have none."""
    cameras = (embedded_streams(release.folder.lake, files) for files in release.files.values())
    return set(release.manifest.channels).union(*cameras)


def _joints_among(pairs: Mapping[str, str]) -> Iterator[tuple[JointChannels, JointChannels]]:
    for effort in (name for name in pairs if EFFORT in name):
        velocity, position = (effort.replace(EFFORT, own) for own in (":velocity.", ":position."))
        if velocity in pairs:
            named = JointChannels(effort, velocity, position if position in pairs else None)
            yield named, JointChannels(pairs[effort], pairs[velocity], pairs.get(position))


def _gap(name: str, other: str, ours: ChannelFigures, theirs: ChannelFigures) -> ChannelGap:
    slower_hz = min(ours.rate_hz, theirs.rate_hz)
    a, b = ours.statistics(slower_hz), theirs.statistics(slower_hz)
    bands = [_factor(*pair) for pair in zip(a.spectrum, b.spectrum, strict=True) if sum(pair) > 0]
    gaps = {
        "noise": _factor(a.noise, b.noise),
        "spectrum": math.exp(np.log(bands).mean()) if bands else 1.0,
        "peak": _factor(a.peak, b.peak),
    }
    # A table without stamps of its own shows no latency, which is not the same as having none.
    if a.latency_s and b.latency_s:
        gaps["latency"] = _factor(*(max(side.latency_s, SHORTEST_LATENCY_S) for side in (a, b)))
        gaps["jitter"] = _factor(*(max(side.jitter_s, SHORTEST_LATENCY_S) for side in (a, b)))
    widest = max(gaps, key=gaps.__getitem__)
    return ChannelGap(name, other, a, b, gaps, widest, gaps[widest])


def _friction_gap(name: str, other: str, a: Friction | str, b: Friction | str) -> FrictionGap:
    """Friction that does not stand out counts as the most it may be, if the other is above that."""
    if isinstance(a, str) or isinstance(b, str):
        return FrictionGap(name, other, a, b, None)
    speed = speed_between(a, b)
    clear = [own.effort_at(speed) for own in (a, b) if own.is_clear]
    bounds = [own.effort_at(speed) + DOUBT_SIGMAS * own.error for own in (a, b) if not own.is_clear]
    is_shown = clear and all(bound < clear[0] for bound in bounds)
    return FrictionGap(name, other, a, b, _factor(*clear, *bounds) if is_shown else None)


def _factor(a: float, b: float) -> float:
    lesser, greater = sorted((a, b))
    return greater / max(lesser, greater / WIDEST_GAP) if greater else 1.0
