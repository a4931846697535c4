"""Fit a scenario to a real release, and measure the gaps on the episodes that it did not see."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from regrasp.core.errors import RegraspError
from regrasp.profile.schema import Profile
from regrasp.profile.simulation_fit import JointFit, SimulationFit, StreamFit
from regrasp.report.domain_gap import DomainGap, gaps_between, measure, paired_joints
from regrasp.report.friction import JointChannels
from regrasp.report.pairing import Pairing
from regrasp.report.recordings import Recordings
from regrasp.storage.release import Release
from regrasp_sim.fitted import joint_axes, noise_by_channel
from regrasp_sim.fitting.evidence import Evidence, Note, Notes
from regrasp_sim.fitting.joints import fit_friction, real_friction
from regrasp_sim.fitting.noise import fit_noise, noisy_channels
from regrasp_sim.fitting.timing import fit_timing
from regrasp_sim.fitting.trial import Spread, Trial
from regrasp_sim.runner import set_up
from regrasp_sim.scenarios import naming_errors_of
from regrasp_sim.seeding import DAYS, Case

ATTEMPTS = 2 * DAYS
FIT_SEED, CHECK_SEED = 1_000_033, 1_000_037
"""The gaps are measured on other attempts than those that were fitted."""
FEWEST_KEPT = 0.75
"""The share of its successes that the robot must keep with the fitted friction."""


@dataclass(frozen=True)
class RealLogs:
    """A release, parted into what a fit may see and what checks it."""

    digest: str
    profile: Profile
    seen: Recordings
    held_out: Recordings | None
    held_out_episodes: int

    @classmethod
    def of(cls, release: Release) -> "RealLogs":
        seen = Recordings.of(release, ["train", "validation"])
        count = release.part("episodes")["split"].to_pylist().count("test")
        held_out = Recordings.of(release, ["test"]) if count else None
        return cls(release.digest, release.profile, seen, held_out, count)


@dataclass(frozen=True)
class Change:
    """One gap of one channel. None where it cannot be measured."""

    channel: str
    measure: str
    before: float | None
    after: float | None


@dataclass(frozen=True)
class FitReport:
    fit: SimulationFit
    not_fitted: list[Note]
    caveats: list[Note]
    held_out_episodes: int
    """The real episodes on which the gaps are measured. Without any there are no gaps."""
    gaps: list[Change]
    attempts: int
    successes_before: int
    """Of so many attempts without a fault, those that got done with no trouble."""
    successes_after: int


def fit_scenario(
    scenario: str, real: RealLogs, pairing: Pairing, spread: Spread = map, attempts: int = ATTEMPTS
) -> FitReport:
    """The same release and pairing give the same fit. `spread` is a map that keeps the order."""
    seen, pin = real.seen, real.seen.name
    check = partial(Trial.run, scenario, CHECK_SEED, attempts, spread)
    unfitted = check(None)
    pairing.check(scenario, unfitted.recordings.channels, pin, seen.channels)
    our_joints, their_joints = paired_joints(unfitted.recordings.channels, seen.channels, pairing)
    before = measure(unfitted.recordings, our_joints, Pairing())
    measured = measure(seen, their_joints, pairing)
    gaps_between(before, measured, pairing)  # It refuses two sides that share no channel.

    evidence, notes = Evidence(measured, real.profile, pairing, before.channels), Notes()
    empty = SimulationFit(format=1, scenario=scenario, release=pin, digest=real.digest)
    run = partial(Trial.run, scenario, FIT_SEED, attempts, spread)
    fit = _fit(empty, evidence, unfitted, our_joints, run, notes)
    if fit == empty:
        reasons = dict.fromkeys(f"{note.parameter}: {note.text}." for note in notes.not_fitted)
        raise RegraspError("\n".join([f"Nothing of {scenario} can be fitted to {pin}.", *reasons]))

    fitted, changes = check(fit), []
    if real.held_out:
        unseen = measure(real.held_out, their_joints, pairing)
        after = measure(fitted.recordings, our_joints, Pairing())
        changes = list(_changes(*(gaps_between(own, unseen, pairing) for own in (before, after))))
    counts = attempts, unfitted.successes, fitted.successes
    return FitReport(fit, notes.not_fitted, notes.caveats, real.held_out_episodes, changes, *counts)


def _fit(
    empty: SimulationFit,
    evidence: Evidence,
    unfitted: Trial,
    paired: Sequence[JointChannels],
    run: Callable[[SimulationFit], Trial],
    notes: Notes,
) -> SimulationFit:
    """First the timing, then the friction, and last the noise, whose measure depends on both."""
    with naming_errors_of(empty.scenario):
        world, _ = set_up(Case(empty.scenario, FIT_SEED, 0, undisturbed=True))
        noises = {sensor.stream: noise_by_channel(sensor) for sensor in world.sensors(light=1)}
    timing = fit_timing(evidence, unfitted, noises, notes)
    usual = noisy_channels(evidence, unfitted, {name: noises[name] for name in timing}, notes)
    frictions = real_friction(evidence, paired, joint_axes(world), notes)

    def without_noise(joints: dict[str, JointFit]) -> Trial:
        return run(_filled(empty, timing, dict.fromkeys(usual, 0.0), joints))

    joints, silent = fit_friction(frictions, paired, without_noise, notes)
    if joints and silent.successes < FEWEST_KEPT * unfitted.successes:
        _withdraw(joints, silent, notes)
        joints, silent = {}, without_noise({})
    return _filled(empty, timing, fit_noise(evidence, usual, silent, notes), joints)


def _withdraw(joints: Mapping[str, JointFit], trial: Trial, notes: Notes) -> None:
    """Logs of a robot that fails without a fault would teach nothing."""
    notes.caveats = [note for note in notes.caveats if note.parameter != "friction"]
    for name, joint in joints.items():
        why = (
            f"it is {joint.dry:g} dry and {joint.viscous:g} viscous, but with the real friction "
            f"the robot does its task in {trial.successes} of {len(trial.attempts)} attempts; "
            "check the units, or strengthen the controller"
        )
        notes.not_fitted.append(Note("friction", name, why))


def _filled(
    empty: SimulationFit,
    timing: Mapping[str, StreamFit],
    noise: Mapping[str, float],
    joints: Mapping[str, JointFit],
) -> SimulationFit:
    streams = {stream: own.model_dump() for stream, own in timing.items()}
    for name, deviation in noise.items():
        stream, _, channel = name.rpartition(":")
        streams[stream]["noise"][channel] = deviation
    stated = {stream: own for stream, own in streams.items() if own != StreamFit().model_dump()}
    return SimulationFit.model_validate(empty.model_dump() | {"streams": stated, "joints": joints})


def _changes(before: DomainGap, after: DomainGap) -> Iterator[Change]:
    earlier, later = _factors(before), _factors(after)
    for key in sorted(earlier | later):
        yield Change(*key, earlier.get(key), later.get(key))


def _factors(gaps: DomainGap) -> dict[tuple[str, str], float]:
    factors = {(gap.channel, name): own for gap in gaps.channels for name, own in gap.gaps.items()}
    return factors | {(gap.channel, "friction"): gap.factor for gap in gaps.joints if gap.factor}
