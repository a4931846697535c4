"""The table of what nodes wrote in their journals."""

from regrasp.core.schemas import FLAG, INTEGER, NUMBER, TEXT
from regrasp.storage.tables import Table

SERVICE_EVENTS = Table(
    "service_events",
    [
        ("session", TEXT, "One run of a node. Its clips never overlap."),
        ("robot", TEXT, "The name that the node was given."),
        ("model", TEXT, "The model that was in service, as name/N."),
        ("event", TEXT, "Such as alarm, verdict, takeover, recovery_began, outcome or tally."),
        ("time_ns", INTEGER, "When it happened, on the clock of the log's receive times."),
        ("format", INTEGER, "Of a clip: the version of its journal."),
        ("reason", TEXT, "Of a clip: what made the node keep it."),
        ("release", TEXT, "Of a model: the release that it was trained on."),
        ("digest", TEXT, "Of a model: that release's digest."),
        ("export_sha256", TEXT, "Of a model: the hash of its exported folder's manifest."),
        ("threshold", NUMBER, "Of a model: the score at which it alarms."),
        ("shadow", FLAG, "Of a model: whether the robot was told nothing."),
        ("incident_ns", INTEGER, "Of an alarm: the time of the first in its unbroken series."),
        ("score", NUMBER, "Of an alarm: the model's score."),
        ("cause", TEXT, "The model's guess in an alarm, or the engineer's word in a verdict."),
        ("channels", TEXT, "Of an alarm: those that drove it, with commas between them."),
        ("recovery", TEXT, "The recovery that was advised, chosen, begun, ended or judged."),
        ("began_ns", INTEGER, "Of a recovery's end or outcome: when it began."),
        ("worked", FLAG, "Of an outcome: what the controller reported."),
        ("on", FLAG, "Of a takeover: whether the operator took control, or gave it back."),
        ("judgement", TEXT, "Of a verdict: confirmed, rejected or missed."),
        ("about_ns", INTEGER, "Of a verdict: the incident, or the time of the missed failure."),
        ("by", TEXT, "Of a verdict: the engineer's pseudonym."),
        ("streams", TEXT, "Of a blind spell: those that the model lacks. Empty at its end."),
        ("zone", TEXT, "Of an alert: the zone."),
        ("what", TEXT, "Of an alert: what entered it."),
        ("served_s", NUMBER, "Of a tally: how long the model has had its inputs in this session."),
        ("blind_s", NUMBER, "Of a tally: how long it has lacked some."),
        ("incidents", INTEGER, "Of a tally: its incidents in this session, recorded or not."),
        ("takeovers", INTEGER, "Of a tally: the takeovers while it served."),
        ("recoveries", INTEGER, "Of a tally: the recoveries begun while it served."),
    ],
    "What nodes wrote in the journals of their clips. A column is null in the events that lack it.",
)
