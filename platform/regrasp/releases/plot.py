"""One episode as a figure: its signals, above a lane for each kind of label."""

import re
from collections import Counter
from collections.abc import Sequence
from io import BytesIO
from itertools import compress, cycle

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from regrasp.core.arrays import Float64Array
from regrasp.core.labels.kinds import EVENT_KINDS, NO_FAILURE, is_failure
from regrasp.core.labels.precedence import BY_PEOPLE
from regrasp.core.labels.truth import step_of
from regrasp.core.records import Episode, Example, Label, Signals, group_by, times_of
from regrasp.core.units import NS_PER_S
from regrasp.releases.channel_order import Channel

WIDTH_IN, PANEL_IN, LANE_IN, MARGINS_IN = 12, 1.05, 0.26, 1.1
CHARACTERS_ACROSS = 150
"""About how many letters of a label fit along the time axis."""
USUAL_PANELS, MOST_PANELS, MOST_IN_A_LEGEND, MOST_LINES = 10, 40, 8, 64
MOST_POINTS, MOST_ROWS_OF_A_KIND, MOST_LANES, MOST_NAMED, LONGEST_NAME = 4000, 3, 24, 4, 30
UNDRAWN_KINDS = ("group", "split", "reviewed", "clip", "box_2d", "box_3d", "person")
COMPONENT = re.compile(r"(.*?)[._\[]?((?<![a-z])[xyzw]|\d+)\]?", re.IGNORECASE)
OF_A_JOINT = re.compile(r"(position|velocity|effort)\.(.+)|(.+)\.(pos|vel)")
FAILED, FINE = "#d1392e", "#2e9e5b"
REDS = (FAILED, "#7d1a40", "#e8731a", "#a8329b")
COLOURS = (
    *("#4c78a8", "#e09a2f", "#4fa39d", "#b279a2", "#9d755d"),
    *("#a89a20", "#7f8fd6", "#8c8c8c", "#e07fb0", "#39a7d0"),
)
STYLE = {
    "text.parse_math": False,
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "hatch.linewidth": 0.5,
}


class EpisodeFigure(Figure):  # type: ignore[misc]
    """Shows itself in a notebook, without pyplot and its windows."""

    def _repr_png_(self) -> bytes:
        picture = BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def plot_episode(example: Example, channels: Sequence[Channel], *, are_chosen: bool) -> Figure:
    """Of too many channels, those go first that do not change, and then regrasp's own figures."""
    episode, signals = example.episode, example.signals
    held = set(compress(signals.channels, np.isfinite(signals.last).sum(axis=0).tolist()))
    channels = [channel for channel in channels if are_chosen or channel.name in held]
    panels, lanes = _panels(signals, channels, are_chosen=are_chosen), _lanes(example.labels)
    heights = [PANEL_IN] * len(panels) + [LANE_IN * max(len(lanes[:MOST_LANES]), 1)]
    with matplotlib.rc_context(STYLE):
        figure = EpisodeFigure((WIDTH_IN, sum(heights) + MARGINS_IN), layout="constrained")
        column = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)
        *above, below = column[:, 0]
        for axes, (title, names) in zip(above, panels.items(), strict=True):
            _draw_channels(axes, example, title, names)
            _mark_failures(axes, example)
        _draw_lanes(below, example, lanes[:MOST_LANES])
        below.set(xlim=(0, max(episode.length_ns, 1) / NS_PER_S), xlabel="seconds into the episode")
        about = [episode.log, f"episode {episode.episode_id}", episode.split, episode.group]
        notes = ["  ·  ".join(about)]
        if (shown := sum(map(len, panels.values()))) < len(channels):
            notes.append(f"{shown} of {len(channels)} channels. Choose others with channels=[...].")
        if lanes[MOST_LANES:]:
            notes.append(f"{MOST_LANES} of {len(lanes)} lanes of labels. `labels` has them all.")
        figure.suptitle("\n".join(notes), fontsize=10)
        figure.legend(handles=_key(), loc="outside lower center", ncols=3)
    return figure


def _panels(
    signals: Signals, channels: Sequence[Channel], *, are_chosen: bool
) -> dict[str, list[str]]:
    """A few channels get a panel each. Of more, the components of a vector share one."""
    if len(channels) <= USUAL_PANELS:
        return {channel.name: [channel.name] for channel in channels}
    lowest = np.fmin.reduce(signals.low, initial=np.inf)
    changing = set(
        compress(signals.channels, lowest < np.fmax.reduce(signals.high, initial=-np.inf))
    )
    vectors, ranks, turns = group_by(channels, _vector_of), {}, Counter[str]()
    for title, own in vectors.items():
        is_still = changing.isdisjoint(channel.name for channel in own)
        # Each stream gets a panel before any gets its second.
        ranks[title] = is_still, not own[0].is_recorded, turns[own[0].stream]
        turns[own[0].stream] += not is_still
    shown = sorted(ranks, key=ranks.__getitem__)[: MOST_PANELS if are_chosen else USUAL_PANELS]
    return {
        title if own[1:] else own[0].name: [channel.name for channel in own[:MOST_LINES]]
        for title, own in vectors.items()
        if title in shown
    }


def _vector_of(channel: Channel) -> str:
    if joint := OF_A_JOINT.fullmatch(channel.column):
        return f"{channel.stream}:{joint[1] or joint[4]}"
    component = COMPONENT.fullmatch(channel.column)
    return f"{channel.stream}:{component[1]}".rstrip(":") if component else channel.name


def _draw_channels(axes: Axes, example: Example, title: str, names: Sequence[str]) -> None:
    """A line of the held values, in a band of each step's extremes, so that a brief peak shows."""
    signals = example.signals
    axes.set_title(title, loc="left", fontsize=8, pad=2)
    places = [signals.channels.index(name) for name in names]
    if not np.isfinite(signals.last[:, places]).any():
        axes.text(0.5, 0.5, "not in this episode", ha="center", transform=axes.transAxes)
        return
    time_ns = signals.time_ns
    resumptions = np.flatnonzero(np.diff(time_ns) >= 2 * step_of(time_ns)) + 1
    firsts = np.union1d(np.arange(0, len(time_ns), len(time_ns) // MOST_POINTS + 1), resumptions)
    lasts = np.append(firsts[1:], len(time_ns)) - 1
    silences = firsts.searchsorted(resumptions)
    seconds = np.insert((time_ns[lasts] - example.episode.start_ns) / NS_PER_S, silences, np.nan)
    figures = (
        signals.last[:, places][lasts],
        np.fmin.reduceat(signals.low[:, places], firsts),
        np.fmax.reduceat(signals.high[:, places], firsts),
    )
    last, low, high = (np.insert(values, silences, np.nan, axis=0).T for values in figures)
    lines = []
    for place, colour in zip(range(len(names)), cycle(COLOURS)):
        lines += axes.plot(seconds, last[place], color=colour, linewidth=0.9)
        axes.fill_between(seconds, low[place], high[place], color=colour, alpha=0.35, linewidth=0)
    if len(names) > MOST_IN_A_LEGEND:
        axes.set_title(f"{title}, {len(names)} channels", loc="left", fontsize=8, pad=2)
    elif names[1:]:
        parts = [
            _short(name.removeprefix(title).strip(":._[]").rpartition(":")[2]) for name in names
        ]
        _legend_beside(axes, lines, parts)


def _legend_beside(axes: Axes, handles: Sequence[object], names: Sequence[str]) -> None:
    place = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "borderaxespad": 0.2}
    axes.legend(handles, names, fontsize=6.5, labelspacing=0.1, handlelength=1, **place)


def _mark_failures(axes: Axes, example: Example) -> None:
    episode = example.episode
    for label in filter(is_failure, example.labels):
        if times_of(label) != episode.span_ns:
            onset_s = (times_of(label)[0] - episode.start_ns) / NS_PER_S
            style = "-" if label.source in BY_PEOPLE else ":"
            axes.axvline(onset_s, color=FAILED, linewidth=1, linestyle=style)


def _lanes(labels: Sequence[Label]) -> list[tuple[str, list[Label]]]:
    """A lane for each kind and source, and further ones for spans that overlap."""
    drawn = sorted((label for label in labels if label.kind not in UNDRAWN_KINDS), key=times_of)
    alike = group_by(drawn, lambda label: (label.kind, label.source))
    lanes = []
    for kind, source in sorted(
        alike, key=lambda key: (key[0] not in EVENT_KINDS, key[1] not in BY_PEOPLE, key)
    ):
        rows: list[list[Label]] = []
        for label in alike[kind, source]:
            free = [row for row in rows if times_of(row[-1])[1] <= times_of(label)[0]]
            if not free and len(rows) < MOST_ROWS_OF_A_KIND:
                rows.append([])
            (free[0] if free else rows[-1]).append(label)
        name = _short(kind) if source in BY_PEOPLE else f"{_short(kind)} ({source})"
        lanes += [(name, row) for row in rows]
    return lanes


def _draw_lanes(axes: Axes, example: Example, lanes: Sequence[tuple[str, list[Label]]]) -> None:
    """What people said is filled, and what a rule or a model guessed is hatched or hollow."""
    for height, (_, labels) in enumerate(lanes):
        of_kind = sorted({label.value for label in example.labels if label.kind == labels[0].kind})
        colours = dict(zip(of_kind, cycle(REDS if labels[0].kind == "failure" else COLOURS)))
        colours |= {"success": FINE, NO_FAILURE: FINE, "failure": FAILED}
        for value, alike in group_by(labels, lambda label: label.value).items():
            _draw_labels(axes, example.episode, alike, height, colours[value])
        named = _name_within(axes, example.episode, labels, height)
        unnamed = (label.value for label in labels if label.value not in named)
        _name_beside(axes, height, {value: colours[value] for value in unnamed})
    if not lanes:
        axes.text(0.5, 0.5, "no labels", ha="center", va="center", transform=axes.transAxes)
    axes.set_yticks(range(len(lanes)), [name for name, _ in lanes])
    axes.set_ylim(max(len(lanes), 1) - 0.5, -0.5)


def _seconds(episode: Episode, labels: Sequence[Label]) -> Float64Array:
    """The starts and the ends."""
    return np.asarray((np.array(list(map(times_of, labels))) - episode.start_ns).T / NS_PER_S)


def _draw_labels(
    axes: Axes, episode: Episode, labels: Sequence[Label], height: int, colour: str
) -> None:
    """Those of one value in one lane."""
    (starts, ends), is_stated = _seconds(episode, labels), labels[0].source in BY_PEOPLE
    is_span = ends > starts
    look = {"facecolor": (colour, 0.6)} if is_stated else {"facecolor": "none", "hatch": "////"}
    spans = list(zip(starts[is_span], (ends - starts)[is_span], strict=True))
    axes.broken_barh(spans, (height - 0.38, 0.76), edgecolor=colour, linewidth=0.7, **look)
    if len(instants := starts[~is_span]):
        look = {"color": colour, "markerfacecolor": colour if is_stated else "white"}
        axes.plot(instants, [height] * len(instants), "D", markersize=5, clip_on=False, **look)


def _name_within(axes: Axes, episode: Episode, labels: Sequence[Label], height: int) -> set[str]:
    """Write values in their spans and after their instants. Returns those that had room."""
    (starts, ends), whole_s = _seconds(episode, labels), episode.length_ns / NS_PER_S
    letter_s, named = whole_s / CHARACTERS_ACROSS, set()
    behind = {"facecolor": "white", "linewidth": 0, "pad": 0.8}
    look = {
        "va": "center",
        "fontsize": 7,
        "bbox": None if labels[0].source in BY_PEOPLE else behind,
    }
    nexts = [*starts[1:], whole_s]
    for label, start_s, end_s, next_s in zip(labels, starts, ends, nexts, strict=True):
        text = _short(label.value)
        if end_s - start_s >= len(text) * letter_s:
            axes.text((start_s + end_s) / 2, height, text, ha="center", **look)
        elif end_s == start_s and next_s - end_s >= (len(text) + 2) * letter_s:
            axes.text(end_s + letter_s, height, text, **look)
        else:
            continue
        named.add(label.value)
    return named


def _name_beside(axes: Axes, height: int, colours: dict[str, str]) -> None:
    """Write, each in its colour, the values for which their lane has no room."""
    names = {_short(value): colour for value, colour in list(colours.items())[:MOST_NAMED]}
    if len(colours) > MOST_NAMED:
        names[f"+{len(colours) - MOST_NAMED}"] = "black"
    before = axes.text(1, height, " ", transform=axes.get_yaxis_transform(), va="center")
    for name, colour in names.items():
        place = {"xycoords": before, "textcoords": "offset points", "va": "center"}
        before = axes.annotate(name, (1, 0.5), (4, 0), color=colour, fontsize=7, **place)


def _key() -> list[object]:
    return [
        Patch(facecolor="0.7", edgecolor="0.4", label="imported or reviewed"),
        Patch(
            facecolor="none", edgecolor="0.4", hatch="////", label="guessed by a rule or a model"
        ),
        Line2D([], [], color=FAILED, linewidth=1, label="a failure begins (dotted if guessed)"),
    ]


def _short(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= LONGEST_NAME else f"{line[: LONGEST_NAME - 1]}…"
