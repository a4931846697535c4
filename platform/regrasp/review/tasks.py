"""An episode as a Label Studio task, and an annotation as labels."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from numpy.typing import NDArray

from regrasp.core.labels.kinds import NO_FAILURE
from regrasp.core.records import Episode, Label, Signals
from regrasp.core.signals import select
from regrasp.core.units import NS_PER_S

SPAN_KINDS = {"failure": "#d1392e", "recovery": "#2e9e5b", "phase": "#7a8ba3"}
"""The kinds of label that are drawn as spans, with their colours."""
CHOICE_KINDS = ("outcome", "severity")
WORKED = "recovery_outcome"
MOST_STEPS = 3000
DIGITS_OF_RANGE = 5
CHANNEL_HEIGHT, VIDEO_HEIGHT = "90", "260"


@dataclass(frozen=True)
class LabelingConfig:
    """What a project shows of each episode, and the words that it offers for each kind."""

    channels: tuple[str, ...]
    has_video: bool
    words: Mapping[str, Sequence[str]]

    def xml(self) -> str:
        view = Element("View")
        SubElement(view, "Text", name="title", value="$episode")
        if self.has_video:
            SubElement(
                view,
                "Video",
                name="video",
                value="$video",
                sync="clock",
                height=VIDEO_HEIGHT,
                muted="true",
            )
        for kind, colour in SPAN_KINDS.items():
            group = self._control(view, "TimeSeriesLabels", kind)
            for word in self.words[kind]:
                SubElement(group, "Label", value=_shown(kind, word), background=colour)
        series = {
            "valueType": "json",
            "timeColumn": "time",
            "timeDisplayFormat": ".2f",
            "sync": "clock",
        }
        chart = SubElement(
            view, "TimeSeries", series, name="signals", value="$signals", overviewWidth="100%"
        )
        for number, channel in enumerate(self.channels):
            SubElement(
                chart,
                "Channel",
                column=f"c{number}",
                legend=channel.replace("$", ""),
                height=CHANNEL_HEIGHT,
                displayFormat=".3g",
            )
        for kind in (*CHOICE_KINDS, WORKED):
            group = self._control(view, "Choices", kind)
            if kind == WORKED:
                group.attrib |= {
                    "perRegion": "true",
                    "visibleWhen": "region-selected",
                    "whenTagName": "recovery",
                }
            for word in self.words[kind]:
                SubElement(group, "Choice", value=_shown(kind, word))
        return tostring(view, encoding="unicode")

    def task(
        self, episode: Episode, name: str, signals: Signals, labels: Sequence[Label], video: str
    ) -> dict[str, Any]:
        """An episode's task, with the labels in force as a prediction to be corrected."""
        signals = select(signals, self.channels)
        firsts = np.arange(0, len(signals.time_ns), 1 + len(signals.time_ns) // MOST_STEPS)
        low, high = np.fmin.reduceat(signals.low, firsts), np.fmax.reduceat(signals.high, firsts)
        columns = {
            f"c{number}": _drawn(*extremes)
            for number, extremes in enumerate(zip(low.T, high.T, strict=True))
        }
        seconds = ((signals.time_ns[firsts] - episode.start_ns) / NS_PER_S).round(3).tolist()
        data = {"episode": name, "signals": {"time": seconds, **columns}}
        prediction = {"model_version": "regrasp", "result": list(_results(episode, labels))}
        return {
            "data": data | ({"video": video} if self.has_video else {}),
            "predictions": [prediction],
        }

    def _control(self, view: Element, tag: str, kind: str) -> Element:
        return SubElement(view, tag, name=kind, toName="signals", showInline="true")


def labels_in(results: Sequence[Mapping[str, Any]], episode: Episode) -> Iterator[Label]:
    for result in results:
        kind, value = result.get("from_name", ""), result.get("value", {})
        start_ns, end_ns = (
            episode.start_ns + round(value[key] * NS_PER_S) if key in value else None
            for key in ("start", "end")
        )
        for word in (*value.get("timeserieslabels", ()), *value.get("choices", ())):
            said = word.removeprefix(_shown(kind, ""))
            yield Label(kind, said, end_ns if kind == WORKED else start_ns, end_ns)


def shows(data: Mapping[str, Any], episode: Episode) -> bool:
    """Whether a task's data have the name of an episode's log, and the episode's length."""
    match data:
        case {"episode": str(name), "signals": {"time": [first_s, *_, last_s] as times_s}}:
            step_s = (last_s - first_s) / (len(times_s) - 1)
            length_s = (episode.end_ns - episode.start_ns) / NS_PER_S
            is_named = episode.log in (name, name.rpartition("#")[0])
            return is_named and bool(abs(last_s - length_s) <= 2 * step_s)
    return False


def _drawn(low: NDArray[np.floating], high: NDArray[np.floating]) -> list[float]:
    """Of each step whichever extreme lies further out, so that an impact shows."""
    is_known = np.isfinite(low) & np.isfinite(high)
    if not is_known.any():
        return [0.0] * len(low)
    usual = (low[is_known] + high[is_known]).mean() / 2
    values = np.where(high - usual > usual - low, high, low).astype(float)
    values[~is_known] = values[is_known][0]
    decimals = DIGITS_OF_RANGE - 1 - math.floor(math.log10(np.ptp(values) or 1))
    return [round(value, decimals) for value in values.tolist()]


def _results(episode: Episode, labels: Sequence[Label]) -> Iterator[dict[str, Any]]:
    worked = {label.end_ns: label.value for label in labels if label.kind == WORKED}
    for number, label in enumerate(labels):
        about = {"id": f"r{number}", "from_name": label.kind, "to_name": "signals"}
        shown = [_shown(label.kind, label.value)]
        if label.kind in CHOICE_KINDS:
            yield about | {"type": "choices", "value": {"choices": shown}}
        elif label.kind in SPAN_KINDS and label.value != NO_FAILURE:
            start, end = (
                ((time_ns or 0) - episode.start_ns) / NS_PER_S
                for time_ns in (label.start_ns, label.end_ns)
            )
            span = {"start": start, "end": end, "instant": start == end}
            yield about | {"type": "timeserieslabels", "value": span | {"timeserieslabels": shown}}
            if label.kind == "recovery" and label.end_ns in worked:
                choice = {"choices": [_shown(WORKED, worked[label.end_ns])]}
                yield about | {"from_name": WORKED, "type": "choices", "value": span | choice}


def _shown(kind: str, word: str) -> str:
    """Label Studio needs a word to differ between kinds, and reads a leading `$` as a variable."""
    return f"{kind}: {word}"
