"""regrasp's own checks and suites, which its entry points in pyproject.toml name.

The order matters: an episode's first error is the reason that is given for its quarantine.
"""

from regrasp.check import profile_rules, release_rules
from regrasp.check.across_logs.channels import (
    find_changed_calibration,
    find_dead_channels,
    find_other_units,
)
from regrasp.check.across_logs.drift import find_drift
from regrasp.check.across_logs.duplicates import find_duplicates
from regrasp.check.across_logs.presence import find_missing_streams, find_slow_streams
from regrasp.check.across_logs.spellings import find_spellings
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
from regrasp.check.per_log.units import find_unit_mismatches

BUILTIN_CHECKS = (
    Check("gap", find_gaps),
    Check("duplicate_time", find_duplicate_times),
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
    Check(
        "missing_stream", find_missing_streams, ("missing_stream", "calibration"), across_logs=True
    ),
    Check("slow_streams", find_slow_streams, ("gap",), across_logs=True),
    Check("other_units", find_other_units, ("unit_mismatch",), across_logs=True),
    Check("dead_channels", find_dead_channels, ("frozen",), across_logs=True),
    Check("changed_calibration", find_changed_calibration, ("calibration",), across_logs=True),
    Check("sensor_drift", find_drift, across_logs=True),
    Check("duplicate_log", find_duplicates, across_logs=True),
    Check("misspelt_labels", find_spellings, ("label_conflict",), across_logs=True),
)

BUILTIN_SUITES = (
    Suite(
        "defects",
        "No check found an error in an episode's sensors, clocks or labels.",
        ReleaseRules(release_rules.defect_rules),
    ),
    Suite(
        "schema",
        "Every episode holds the streams that the profile requires.",
        ProfileRules(profile_rules.schema_rules),
    ),
    Suite(
        "ranges",
        "Channels stay within the ranges that the profile declares.",
        ProfileRules(profile_rules.range_rules),
    ),
    Suite(
        "rates",
        "Streams reach the rates that the profile declares.",
        ProfileRules(profile_rules.rate_rules),
    ),
    Suite(
        "vocabulary",
        "Labels use only the words that the profile allows.",
        ProfileRules(profile_rules.vocabulary_rules),
    ),
    Suite(
        "custom", "The profile's own expectations hold.", ProfileRules(profile_rules.custom_rules)
    ),
    Suite(
        "leakage",
        "No group, recording, moment of one robot or ungrouped day is in two splits.",
        ReleaseRules(release_rules.leakage_rules),
    ),
    Suite(
        "retention",
        "Enough of the episodes pass the other checks.",
        ReleaseRules(release_rules.retention_rules),
    ),
)
