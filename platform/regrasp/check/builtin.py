"""regrasp's own checks and suites, which its entry points in pyproject.toml name.

The order matters: an episode's first error is the reason that is given for its quarantine.
"""

from functools import partial

from regrasp.check import expectations
from regrasp.check.across_logs import (
    camera_drift,
    channels,
    drift,
    duplicates,
    presence,
    sound_drift,
    spellings,
    units,
    unmeasured,
)
from regrasp.check.extension import Check, ProfileRules, ReleaseRules, Suite
from regrasp.check.per_log.calibration import find_calibration_faults
from regrasp.check.per_log.duplicate_times import find_duplicate_times
from regrasp.check.per_log.frames import find_blank_frames, find_frozen_frames, find_lost_frames
from regrasp.check.per_log.frozen import find_frozen
from regrasp.check.per_log.gaps import find_gaps
from regrasp.check.per_log.labels import find_label_conflicts
from regrasp.check.per_log.non_finite import find_non_finite
from regrasp.check.per_log.rotations import find_unnormalised_rotations
from regrasp.check.per_log.saturation import find_saturation
from regrasp.check.per_log.tf_tree import find_broken_trees
from regrasp.check.per_log.two_sources import find_two_sources
from regrasp.check.per_log.units import find_unit_mismatches

_across = partial(Check, across_logs=True)

BUILTIN_CHECKS = (
    Check("gap", find_gaps),
    Check("duplicate_time", find_duplicate_times),
    Check("two_sources", find_two_sources),
    Check("non_finite", find_non_finite),
    Check("frozen", find_frozen),
    Check("saturation", find_saturation),
    Check("unit_mismatch", find_unit_mismatches),
    Check("unnormalised_rotations", find_unnormalised_rotations, ("calibration",)),
    Check("broken_tf_tree", find_broken_trees, ("calibration",)),
    Check("calibration", find_calibration_faults),
    Check("blank_frames", find_blank_frames),
    Check("frozen_frames", find_frozen_frames, ("frozen",)),
    Check("lost_frames", find_lost_frames, ("frame_count",)),
    Check("label_conflict", find_label_conflicts),
    _across("missing_stream", presence.find_missing_streams, ("missing_stream", "calibration")),
    _across("slow_streams", presence.find_slow_streams, ("gap",)),
    _across("other_units", units.find_other_units, ("unit_mismatch",)),
    _across("unmeasured_channels", unmeasured.find_unmeasured_channels, ("non_finite",)),
    _across("dead_channels", channels.find_dead_channels, ("frozen",)),
    _across("changed_calibration", channels.find_changed_calibration, ("calibration",)),
    _across("sensor_drift", drift.find_drift),
    _across("sound_drift", sound_drift.find_sound_drift, ("sensor_drift",)),
    _across("camera_drift", camera_drift.find_camera_drift),
    _across("duplicate_log", duplicates.find_duplicates),
    _across("misspelt_labels", spellings.find_spellings, ("label_conflict",)),
)


def _suite(name: str, rules: ProfileRules | ReleaseRules) -> Suite:
    """A suite is described by the docstring of the function that generates its rules."""
    return Suite(name, str(rules.generate.__doc__), rules)


BUILTIN_SUITES = (
    _suite("defects", ReleaseRules(expectations.defect_rules)),
    _suite("schema", ProfileRules(expectations.schema_rules)),
    _suite("ranges", ProfileRules(expectations.range_rules)),
    _suite("rates", ProfileRules(expectations.rate_rules)),
    _suite("vocabulary", ProfileRules(expectations.vocabulary_rules)),
    _suite("custom", ProfileRules(expectations.custom_rules)),
    _suite("leakage", ReleaseRules(expectations.leakage_rules)),
    _suite("retention", ReleaseRules(expectations.retention_rules)),
)
