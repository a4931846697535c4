"""Clips of the generated cell, written with the MCAP library alone. Times are seconds of day 10."""

import json

import numpy as np
from mcap.writer import Writer

from regrasp.core.records import Label
from tests.cell import DAY_S, FIRST_DAY_S, RATE_HZ

S = 10**9
CLIP = Label("clip", "alarm", version="journal")
ORIGIN_NS = (FIRST_DAY_S + 10 * DAY_S) * S
MODEL, DIGEST, ENGINEER = "maria/1", "ab12" * 16, "Jane Doe"


def ns(seconds):
    return ORIGIN_NS + round(seconds * S)


def seconds(time_ns):
    return round((time_ns - ORIGIN_NS) / S, 2)


def event(kind, at_s, **fields):
    """Fields whose names end in `_ns` are given in seconds too."""
    fields = {name: ns(value) if name.endswith("_ns") else value for name, value in fields.items()}
    return {"event": kind, "time_ns": ns(at_s), "model": MODEL, **fields}


def alarm(at_s, incident_s=None, cause="drop"):
    return event("alarm", at_s, incident_ns=incident_s or at_s, score=0.9, cause=cause)


def verdict(at_s, judgement, about_s, cause=None):
    return event("verdict", at_s, judgement=judgement, about_ns=about_s, cause=cause, by=ENGINEER)


def recovery(began_s, ended_s, worked=None, name="back_off"):
    told = {"recovery": name, "began_ns": began_s}
    events = [
        event("recovery_began", began_s, recovery=name),
        event("recovery_ended", ended_s, **told),
    ]
    return events + [event("outcome", ended_s + 1, worked=worked, **told)] * (worked is not None)


def takeover(from_s, until_s):
    return [event("takeover", from_s, on=True), event("takeover", until_s, on=False)]


def journal(span_s, events, **stated):
    """The events, between those with which a node begins and ends each clip."""
    about = {"session": "0123456789ab", "robot": "line-2", "reason": "alarm", "format": 1} | stated
    loaded = {"release": "maria@1", "digest": DIGEST, "export_sha256": DIGEST}
    counts = {"served_s": span_s[1], "blind_s": 0, "incidents": 0, "takeovers": 0, "recoveries": 0}
    return [
        event("clip", span_s[0], **about),
        event("model", span_s[0], threshold=0.5, shadow=False, **loaded),
        *sorted(events, key=lambda own: own["time_ns"]),
        event("tally", span_s[1], **counts),
    ]


def readings(span_s, jam_s=(0, 0), drop_s=(0, 0), silent_s=(0, 0)):
    random = np.random.default_rng(round(span_s[0]) + 1000)
    for at_s in np.arange(span_s[0] * RATE_HZ, span_s[1] * RATE_HZ) / RATE_HZ:
        if not silent_s[0] <= at_s < silent_s[1]:
            force = 5 + np.sin(at_s) + 25 * (jam_s[0] <= at_s < jam_s[1])
            grip = 20 - 18 * (drop_s[0] <= at_s < drop_s[1])
            values = random.normal([force, grip, 0.2 * np.cos(at_s / 2)], [0.1, 0.3, 0.005])
            yield ns(at_s), dict(zip(("force_z", "tactile_left", "speed"), values, strict=True))


def write_clip(folder, events, rows):
    """Returns its name. The scores have a gap and a wild value, as no sensor may."""
    rows = list(rows)
    name = f"line-2_{seconds(events[0]['time_ns']):04.0f}Z_alarm.mcap"
    messages = [(own["time_ns"], "/regrasp/journal", own) for own in events]
    messages += [(time_ns, "table", values) for time_ns, values in rows]
    messages += [(time_ns, "/regrasp/score", {"score": 0.5}) for time_ns, _ in rows[:20]]
    messages += [(time_ns, "/regrasp/score", {"score": 1e30}) for time_ns, _ in rows[-1:]]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / name).open("wb") as file:
        writer = Writer(file)
        writer.start()
        schema = writer.register_schema("Any", "jsonschema", b'{"type": "object"}')
        topics = sorted({topic for _, topic, _ in messages})
        channels = {topic: writer.register_channel(topic, "json", schema) for topic in topics}
        for time_ns, topic, content in sorted(messages, key=lambda message: message[0]):
            writer.add_message(channels[topic], time_ns, json.dumps(content).encode(), time_ns)
        writer.finish()
    return name


def write_shift(folder):
    """One session. Returns each clip's name, by what happens in it."""
    jam = [alarm(10.3), alarm(12.3, 10.3), *recovery(11, 13, worked=True)]
    jam += [verdict(13, "rejected", 10.3), verdict(15, "confirmed", 10.3, "Jam")]
    others = [alarm(25), verdict(27, "rejected", 25), alarm(45), *recovery(45.5, 47)]
    taken_over = [alarm(110.2), *recovery(111, 114, worked=True), *takeover(113, 118)]
    blind = [event("blind", 415.5, streams="table"), event("blind", 420, streams="")]
    clips = {
        "three incidents": ((0, 60), [*jam, *others], {"jam_s": (10, 12.5)}),
        "takeover": ((100, 130), taken_over, {"jam_s": (110, 116)}),
        "late verdict": ((200, 200), [verdict(200, "confirmed", 110.2)], {}),
        "missed": ((300, 330), [verdict(318, "missed", 318, "sag")], {"drop_s": (315, 330)}),
        "blind": ((400, 440), blind, {"silent_s": (415, 420)}),
        "short": ((500, 502), [alarm(501)], {}),
    }
    return {
        what: write_clip(folder, journal(span_s, events), readings(span_s, **faults))
        for what, (span_s, events, faults) in clips.items()
    }
