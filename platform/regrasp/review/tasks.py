"""An episode as a Label Studio task, with its de-identified video, and an annotation as labels."""

import base64
import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from numpy.typing import NDArray

from regrasp.core.labels.kinds import NO_FAILURE
from regrasp.core.labels.precedence import REVIEWED_KINDS
from regrasp.core.records import Episode, Frame, Label, Signals, times_of
from regrasp.core.signals import select
from regrasp.core.units import NS_PER_S
from regrasp.deidentify.pictures import as_rgb8
from regrasp.review.exact_times import with_exact_times
from regrasp.review.notices import notices_in

SPAN_KINDS = {"failure": "#d1392e", "recovery": "#2e9e5b", "phase": "#7a8ba3"}
"""The kinds of label that are drawn as spans, with their colours."""
CHOICE_KINDS = ("outcome", "severity")
WORKED = "recovery_outcome"
MOST_STEPS = 3000
DIGITS_OF_RANGE, DECIMALS_OF_TIME = 5, 3
CHANNEL_HEIGHT, VIDEO_HEIGHT = "90", "260"
FOR_A_RECOVERY = {"perRegion": "true", "visibleWhen": "region-selected", "whenTagName": "recovery"}

VIDEO_HZ, MOST_FRAMES, WIDTH, HEIGHT = 15, 9000, 480, 360


@dataclass(frozen=True)
class LabelingConfig:
    """What a project shows of each episode, and the words that it offers for each kind."""

    channels: tuple[str, ...]
    has_video: bool
    words: Mapping[str, Sequence[str]]
    has_notices: bool = False
    """Whether its tasks tell of a model's alarms and of takeovers."""

    def xml(self) -> str:
        view = Element("View")
        SubElement(view, "Text", name="title", value="$episode")
        if self.has_notices:
            SubElement(view, "Text", name="notices", value="$notices")
        if self.has_video:
            player = {"sync": "clock", "height": VIDEO_HEIGHT, "muted": "true"}
            SubElement(view, "Video", {"name": "video", "value": "$video"} | player)
        for kind, colour in SPAN_KINDS.items():
            group = _control(view, "TimeSeriesLabels", kind)
            for word in self.words[kind]:
                SubElement(group, "Label", value=_shown(kind, word), background=colour)
        chart = SubElement(view, "TimeSeries", valueType="json", timeColumn="time")
        chart.attrib |= {"timeDisplayFormat": ".2f", "sync": "clock"}
        chart.attrib |= {"name": "signals", "value": "$signals", "overviewWidth": "100%"}
        for number, channel in enumerate(self.channels):
            shown = {"column": f"c{number}", "legend": channel.replace("$", "")}
            SubElement(chart, "Channel", shown, height=CHANNEL_HEIGHT, displayFormat=".3g")
        for kind in (*CHOICE_KINDS, WORKED):
            group = _control(view, "Choices", kind)
            if kind == WORKED:
                group.attrib |= FOR_A_RECOVERY
            for word in self.words[kind]:
                SubElement(group, "Choice", value=_shown(kind, word))
        return tostring(view, encoding="unicode")

    def task(
        self, episode: Episode, name: str, signals: Signals, labels: Sequence[Label], video: str
    ) -> dict[str, Any]:
        """An episode's task, with the labels in force as a prediction to be corrected."""
        signals = select(signals, self.channels)
        firsts = _drawn_steps(signals)
        low, high = np.fmin.reduceat(signals.low, firsts), np.fmax.reduceat(signals.high, firsts)
        columns = {f"c{at}": drawn for at, drawn in enumerate(map(_drawn, low.T, high.T))}
        seconds = _drawn_seconds(signals, episode).tolist()
        data = {"episode": name, "signals": {"time": seconds, **columns}}
        prediction = {"model_version": "regrasp", "result": list(_results(episode, labels))}
        data |= {"video": video} if self.has_video else {}
        data |= {"notices": "\n".join(_notices(episode, labels))} if self.has_notices else {}
        return {"data": data, "predictions": [prediction]}


@dataclass(frozen=True)
class Drawn:
    """The labels that a task was sent with. Label Studio does not give all back as they were."""

    labels: tuple[Label, ...]
    snapped_ns: dict[int, tuple[int, ...]]
    """For each of their times, the nearest drawn steps. It moves to one when the other end of its
    region is dragged."""

    @classmethod
    def of(cls, episode: Episode, signals: Signals, labels: Sequence[Label]) -> "Drawn":
        sent = [
            Label(label.kind, label.value, *times_of(label))
            for label in labels
            if label.kind in REVIEWED_KINDS
        ]
        drawn_ns = (_drawn_seconds(signals, episode) * NS_PER_S).round().astype(np.int64)
        snapped_ns = {}
        for time_ns in {time_ns for label in sent for time_ns in times_of(label) if len(drawn_ns)}:
            apart_ns = np.abs(drawn_ns - (time_ns - episode.start_ns))
            nearest_ns = drawn_ns[apart_ns == apart_ns.min()] + episode.start_ns
            snapped_ns[time_ns] = tuple(nearest_ns.tolist())
        return cls(tuple(sent), snapped_ns)

    @property
    def has_phases(self) -> bool:
        return any(label.kind == "phase" for label in self.labels)

    def restored(self, annotated: Iterable[Label]) -> Iterator[Label]:
        """An annotation's labels, with what its reviewer did not touch as it was sent.

        A choice has no times there, and the outcome of a recovery is drawn only at its end.
        """
        said = list(with_exact_times(annotated, self.labels, self._stands_for))
        kept = {label for label in self.labels if label in said or label.value == NO_FAILURE}
        moved = {label.kind for label in {*said, *self.labels} - kept}
        for label in said:
            as_sent = [
                sent for sent in self.labels if (sent.kind, sent.value) == (label.kind, label.value)
            ]
            is_untouched = label.start_ns is None and as_sent and "failure" not in moved
            yield from as_sent if is_untouched else [label]
        if "recovery" not in moved:
            ends_ns = {label.end_ns for label in self.labels if label.kind == "recovery"}
            yield from (
                sent for sent in self.labels if sent.kind == WORKED and sent.end_ns not in ends_ns
            )

    def _stands_for(self, time_ns: int, sent_ns: int) -> bool:
        return time_ns == sent_ns or time_ns in self.snapped_ns.get(sent_ns, ())


def _notices(episode: Episode, labels: Sequence[Label]) -> Iterator[str]:
    for notice in notices_in(labels):
        start_s = (times_of(notice)[0] - episode.start_ns) / NS_PER_S
        yield f"At {start_s:.2f} s: {notice.value}"


def _drawn_steps(signals: Signals) -> NDArray[np.integer]:
    return np.arange(0, len(signals.time_ns), 1 + len(signals.time_ns) // MOST_STEPS)


def _drawn_seconds(signals: Signals, episode: Episode) -> NDArray[np.floating]:
    since_ns = signals.time_ns[_drawn_steps(signals)] - episode.start_ns
    return np.asarray(since_ns / NS_PER_S, np.float64).round(DECIMALS_OF_TIME)


def _control(view: Element, tag: str, kind: str) -> Element:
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
            length_s = episode.length_ns / NS_PER_S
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
            start, end = ((time_ns - episode.start_ns) / NS_PER_S for time_ns in times_of(label))
            span = {"start": start, "end": end, "instant": start == end}
            yield about | {"type": "timeserieslabels", "value": span | {"timeserieslabels": shown}}
            if label.kind == "recovery" and label.end_ns in worked:
                choice = {"choices": [_shown(WORKED, worked[label.end_ns])]}
                yield about | {"from_name": WORKED, "type": "choices", "value": span | choice}


def _shown(kind: str, word: str) -> str:
    """Label Studio needs a word to differ between kinds, and reads a leading `$` as a variable."""
    return f"{kind}: {word}"


def clip_of(frames: Iterator[Frame], episode: Episode) -> str:
    """A small video as a data URI. Each frame is the last that had arrived, or else the first."""
    import av

    seconds = episode.length_ns / NS_PER_S
    rate_hz = max(1, min(VIDEO_HZ, int(MOST_FRAMES / max(seconds, 1))))
    file, coming = io.BytesIO(), next(frames, None)
    picture = as_rgb8(coming.data) if coming else np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    height, width = picture.shape[:2]
    scale = min(WIDTH / width, HEIGHT / height)
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate_hz, {"preset": "veryfast", "g": str(rate_hz)})
        even_sides = (2 * max(1, round(side * scale / 2)) for side in (width, height))
        stream.width, stream.height = even_sides
        for number in range(int(seconds * rate_hz) + 1):
            while coming and coming.log_time_ns <= episode.start_ns + number * NS_PER_S // rate_hz:
                picture, coming = as_rgb8(coming.data), next(frames, None)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode(None))
    return f"data:video/mp4;base64,{base64.b64encode(file.getvalue()).decode()}"
