"""The findings about one stream's clock, in words that say what to do."""

from dataclasses import dataclass

from regrasp.align.delays import Jump
from regrasp.core.arrays import Int64Array
from regrasp.core.records import Finding, Severity
from regrasp.core.units import SECONDS_PER_DAY

MOST_JUMPS_REPORTED = 20
SIMULATED_DRIFT = 0.01
PPM = 1e6


@dataclass(frozen=True)
class ClockFindings:
    """Writes the findings for one stream, whose messages arrived at `arrival_ns`."""

    stream: str
    arrival_ns: Int64Array
    is_corrected: bool

    def offset(self, late_s: float, reference: str | None) -> Finding:
        """The stamps are late, or if negative early, against a stream or the log's own clock."""
        evidence = f"the motion that it shares with {reference}" if reference else "their arrival"
        return self._finding(
            "clock_offset",
            f"Stamps are {_duration(late_s)} {'late' if late_s > 0 else 'early'}, judged by "
            f"{evidence}. {self._outcome} Synchronise the sensor's clock, or state the offset as "
            f'late_s in [align.clocks."{self.stream}"].',
            late_s,
        )

    def ambiguous_delay(self, delay_s: float) -> Finding:
        """The stamps are old on arrival, and nothing tells an early clock from a slow link."""
        return self._finding(
            "clock_offset",
            f"Every stamp is at least {_duration(delay_s)} old on arrival. Either the stamps are "
            "early or the messages are slow; no shared motion tells which, so nothing is "
            "corrected. "
            f'If you know, state late_s in [align.clocks."{self.stream}"].',
            -delay_s,
            severity="info",
        )

    def drift(self, drift: float) -> Finding:
        """The stamps gain so many seconds each second. The value is in parts per million."""
        if abs(drift) > SIMULATED_DRIFT:
            fault = f"Stamps run at {1 + drift:.3g} times the pace of the log's clock."
            advice = "If they are simulated time, record with use_sim_time."
        else:
            fault = f"Stamps {'gain' if drift > 0 else 'lose'} {abs(drift) * PPM:.0f} ppm."
            advice = "Keep the sensor's clock in step, with PTP or chrony."
        return self._finding("clock_drift", f"{fault} {self._outcome} {advice}", drift * PPM)

    def jumps(self, jumps: tuple[Jump, ...]) -> list[Finding]:
        """The largest of the jumps, each at its instant."""
        largest = sorted(jumps, key=lambda jump: -abs(jump.size_s))[:MOST_JUMPS_REPORTED]
        count = f", one of {len(jumps)} jumps" if len(jumps) > len(largest) else ""
        return [
            self._finding(
                "clock_jump",
                f"Stamps jump {'ahead' if jump.size_s > 0 else 'back'} by "
                f"{_duration(jump.size_s)}{count}. {self._outcome} Let clocks slew, not step, "
                "while recording.",
                jump.size_s,
                (jump.time_ns, jump.time_ns),
            )
            for jump in sorted(largest, key=lambda jump: jump.time_ns)
        ]

    def unstamped(self, arrival_ns: Int64Array) -> Finding:
        """Some stamps are of no use. The value is how many."""
        return self._finding(
            "clock_jump",
            f"{len(arrival_ns):,} of {len(self.arrival_ns):,} stamps are zero, stuck or wild. "
            f"{'Receive times stand in.' if self.is_corrected else self._outcome} Have the driver "
            "stamp every message.",
            len(arrival_ns),
            (int(arrival_ns[0]), int(arrival_ns[-1])),
            "warning" if 1 < len(arrival_ns) < len(self.arrival_ns) else "info",
        )

    def action_lag(self, lag_s: float, reference: str) -> Finding:
        """The robot follows its commands too late or, if negative, before they are given."""
        if lag_s > 0:
            fault = f"{reference} follows these commands only after {_duration(lag_s)}."
            advice = "If the robot is that slow, raise max_action_lag_s in [align]."
        else:
            fault = f"{reference} moves {_duration(lag_s)} before these commands."
            advice = "Check that the recorder pairs each command with the state that it met."
        return self._finding(
            "action_lag",
            f"{fault} {advice} To correct the commands' times, give the robot's true lag as "
            "action_lag_s in [align].",
            lag_s,
        )

    @property
    def _outcome(self) -> str:
        if self.is_corrected:
            return "The corrected time makes up for it."
        return "The profile forbids correcting it."

    def _finding(
        self,
        kind: str,
        message: str,
        value: float,
        span_ns: tuple[int, int] | None = None,
        severity: Severity = "warning",
    ) -> Finding:
        start_ns, end_ns = span_ns or (int(self.arrival_ns[0]), int(self.arrival_ns[-1]))
        return Finding(kind, severity, message, self.stream, start_ns, end_ns, float(value))


def _duration(seconds: float) -> str:
    seconds = abs(seconds)
    if seconds < 1:
        return f"{seconds * 1000:.1f} ms"
    if seconds < SECONDS_PER_DAY:
        return f"{seconds:,.3f} s"
    return f"{seconds / SECONDS_PER_DAY:,.1f} days"
