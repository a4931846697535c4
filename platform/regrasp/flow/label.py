"""Label each log by the physical rules."""

from functools import partial

from regrasp.flow.state import State
from regrasp.flow.work import Job, Step, Tally, run_step, same_inputs
from regrasp.labels.rules.apply import VERSION, apply_rules
from regrasp.lake.files import LogWriter
from regrasp.lake.rows import read_episodes
from regrasp.profile.schema import Profile

RULES = Step("rules", version=1, activity="Labelling", upstream=("ingest", "split"))


def label(state: State) -> Tally:
    """Store what the rules say. Which labels are in force is decided when they are read."""
    profile = state.profile
    inputs = same_inputs(state.passed("cut"), VERSION, profile.rules, profile.roles)
    return run_step(state, RULES, inputs, partial(_label, profile))


def _label(profile: Profile, job: Job, writer: LogWriter) -> None:
    spans = [(each.start_ns, each.end_ns) for each in read_episodes(job.lake, job.files)]
    writer.write_records("labels", apply_rules(job.stored_log(profile), spans, profile.rules))
