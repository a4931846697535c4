"""What `simulate --like` prints of its fit."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import geometric_mean
from typing import TYPE_CHECKING

from regrasp.core.errors import first_few
from regrasp.core.units import counted
from regrasp_jobs.cli.output import Output

if TYPE_CHECKING:
    from regrasp.profile.simulation_fit import SimulationFit
    from regrasp_sim.fitting.evidence import Note
    from regrasp_sim.fitting.like import Change, FitReport

MS_PER_S = 1000
MOST_NAMED = 3
NOTABLE = 1.1
"""A gap that changes by a smaller factor has neither shrunk nor grown."""


def show_fit(output: Output, report: "FitReport") -> None:
    fit, attempts = report.fit, report.attempts
    title = f"Fitted to {fit.release}, whose values are taken to be in SI units"
    output.table(title, ("what", "of", "value"), _values(fit), limit=None)
    output.table("Caveats", ("what", "of", "caveat"), _by_text(report.caveats), limit=None)
    output.table("Not fitted", ("what", "of", "why"), _by_text(report.not_fitted), limit=None)
    title = f"Gaps to its {counted(report.held_out_episodes, 'test episode')}, unseen by the fit"
    header = ("stream", "measure", "channels", "before", "after", "shrank", "grew")
    output.table(title, header, gap_rows(report.gaps), limit=None)
    output.say(
        f"\nWithout a fault the robot does its task in {report.successes_after} of {attempts} "
        f"attempts, and before the fit in {report.successes_before}.\n"
    )
    if not report.held_out_episodes:
        output.warn([f"{fit.release} has no test episode, so nothing has checked the fit."])


def gap_rows(changes: Iterable["Change"]) -> Iterator[tuple[object, ...]]:
    """For each stream and measure, the geometric mean over the channels that show it both times."""
    groups: dict[tuple[str, str], list[tuple[float, float]]] = {}
    for change in changes:
        if change.before and change.after:
            key = change.channel.rpartition(":")[0], change.measure
            groups.setdefault(key, []).append((change.before, change.after))
    for key, pairs in sorted(groups.items()):
        means = (f"{geometric_mean(side):.2f}x" for side in zip(*pairs, strict=True))
        shrank = sum(before > NOTABLE * after for before, after in pairs)
        grew = sum(after > NOTABLE * before for before, after in pairs)
        yield *key, len(pairs), *means, shrank, grew


def _values(fit: "SimulationFit") -> Iterator[tuple[str, str, str]]:
    for name, stream in fit.streams.items():
        if stream.delay_s is not None:
            delay_ms, jitter_ms = MS_PER_S * stream.delay_s, MS_PER_S * (stream.jitter_s or 0)
            yield "delay", name, f"{delay_ms:.3g} ms, and {jitter_ms:.3g} ms of jitter"
        if stream.rate_hz:
            yield "rate", name, f"{stream.rate_hz:g} Hz"
        for channel, noise in stream.noise.items():
            yield "noise", f"{name}:{channel}", f"{noise:g}"
    for name, joint in fit.joints.items():
        yield "friction", name, f"{joint.dry:g} dry, {joint.viscous:g} viscous"


def _by_text(notes: Sequence["Note"]) -> Iterator[tuple[str, str, str]]:
    for parameter, text in dict.fromkeys((note.parameter, note.text) for note in notes):
        names = [note.of for note in notes if (note.parameter, note.text) == (parameter, text)]
        yield parameter, first_few(names, MOST_NAMED), text
