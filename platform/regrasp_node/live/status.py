"""What the viewer says in words: the model's state now, and a line for each event."""

from dataclasses import dataclass, field
from typing import NamedTuple

from regrasp.core import journal
from regrasp.core.errors import name_some
from regrasp.core.units import NS_PER_S
from regrasp_node.console import said_of
from regrasp_node.live.parcels import Health

SHOWN_NS = 3 * NS_PER_S
"""How long an alarm or an alert stays on the picture after its last sign."""
LEVELS = {"alarm": "ERROR", "alert": "ERROR", "choice": "WARN", "takeover": "WARN"}

Colour = tuple[int, int, int]
RED, AMBER, GREEN = (255, 64, 0), (255, 190, 0), (60, 200, 110)


class Banner(NamedTuple):
    text: str
    colour: Colour


@dataclass
class Status:
    model: journal.ModelLoaded | None = None
    score: float | None = None
    blind: str = ""
    alarm: journal.Alarmed | None = None
    recovery: str = ""
    """The latest that the model asked for in the incident."""
    alert: journal.ZoneEntered | None = None
    verdict: journal.Verdict | None = None
    is_taken_over: bool = False
    health: Health = field(default_factory=lambda: Health((), {}))

    def note(self, event: journal.Event) -> None:
        match event:
            case journal.ModelLoaded():
                self.model = event
            case journal.Alarmed():
                is_same = self.alarm and self.alarm.incident_ns == event.incident_ns
                self.recovery = event.recovery or (self.recovery if is_same else "")
                self.alarm = event
            case journal.RecoveryChosen():
                self.recovery = event.recovery
            case journal.Blindness():
                self.blind = name_some(filter(None, event.streams.split(",")))
            case journal.ZoneEntered():
                self.alert = event
            case journal.Verdict():
                self.verdict = event
            case journal.Takeover():
                self.is_taken_over = event.on

    def banner(self, now_ns: int) -> Banner:
        """The gravest comes first, and gives the colour."""
        lines = []
        if self.alarm and now_ns - self.alarm.time_ns < SHOWN_NS:
            lines.append(Banner(f"ALARM: {_diagnosis(self.alarm.cause, self.recovery)}", RED))
        if self.alert and now_ns - self.alert.time_ns < SHOWN_NS:
            lines.append(Banner(f"ZONE: {self.alert.what} entered {self.alert.zone}", RED))
        if self.blind:
            lines.append(Banner(f"BLIND without {self.blind}", AMBER))
        if self.is_taken_over:
            lines.append(Banner("An operator has control", AMBER))
        if self.model and self.score is not None and not self.blind:
            scored = f"score {self.score:.2f}, threshold {self.model.threshold:.2f}"
            lines.append(Banner(scored, GREEN))
        lines = lines or [Banner("No score yet", AMBER)]
        return Banner("\n".join(line.text for line in lines), lines[0].colour)

    def text(self, now_ns: int) -> str:
        lines = [said_of(self.model) if self.model else None, self.banner(now_ns).text]
        if self.alarm:
            diagnosis = _diagnosis(self.alarm.cause, self.recovery)
            ago_s = max(now_ns - self.alarm.incident_ns, 0) // NS_PER_S
            lines.append(f"The last alarm began {ago_s:,} s ago: {diagnosis}.")
        lines.append(said_of(self.verdict) if self.verdict else None)
        for stream, (shown, skipped) in self.health.frames.items():
            lines.append(f"{stream}: {shown:,} frames shown, {skipped:,} skipped")
        return "\n".join(filter(None, [*lines, *self.health.problems]))


def log_entry(event: journal.Event) -> tuple[str, str] | None:
    """Its text and its level. Of an incident, only the first alarm has one."""
    match event:
        case journal.Blindness(streams=streams):
            return (f"Blind without {streams}.", "WARN") if streams else ("Blind no more.", "INFO")
        case journal.Alarmed() if event.time_ns != event.incident_ns:
            return None
    text = said_of(event)
    return (text, LEVELS.get(event.event, "INFO")) if text else None


def _diagnosis(cause: str, recovery: str | None) -> str:
    return f"{cause}, try {recovery}" if recovery else cause
