"""Label each log by the rules, and keep a cleaned copy of what a person's hand commanded."""

from collections.abc import Sequence
from functools import partial

from regrasp.flow.state import State
from regrasp.flow.work import Job, Step, Tally, run_step, same_inputs
from regrasp.label.rules.apply import VERSION, apply_rules
from regrasp.label.rules.custom import CustomRule
from regrasp.label.rules.teleop import cleaned_commands
from regrasp.profile.schema import Profile
from regrasp.storage.files import LogWriter
from regrasp.storage.rows import read_episodes
from regrasp.storage.samples import write_tables

RULES = Step("rules", version=1, activity="Labelling", upstream=("ingest", "split"))


def label(state: State) -> Tally:
    """Store what the rules say. Which labels are in force is decided when they are read."""
    profile = state.profile
    custom = [CustomRule.load(state.folder.home.rules, each) for each in profile.rules.custom]
    limits = profile.safety.model_dump(include={"max_force_n", "max_speed_m_s", "max_tilt_deg"})
    frames = profile.spatial.frame, profile.spatial.end_effector
    settings = (profile.rules, profile.roles, limits, frames, [each.version for each in custom])
    inputs = same_inputs(state.passed("cut"), VERSION, settings)
    return run_step(state, RULES, inputs, partial(_label, profile, custom))


def _label(profile: Profile, custom: Sequence[CustomRule], job: Job, writer: LogWriter) -> None:
    spans = [(each.start_ns, each.end_ns) for each in read_episodes(job.lake, job.files)]
    log = job.stored_log(profile)
    labels = apply_rules(log, spans, profile)
    writer.write_records(
        "labels", [*labels, *(x for rule in custom for x in rule.apply(log, spans))]
    )
    write_tables(writer, "derived", cleaned_commands(log, profile.rules))
