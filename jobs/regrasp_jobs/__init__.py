"""Dagster jobs, schedules and sensors, and the command line."""

import gc

from regrasp import offline as offline

# A run holds several records for each log, none in a cycle. At the default thresholds, searching
# them for cycles takes a third of a large run's time.
gc.set_threshold(20_000, 10, 100)
