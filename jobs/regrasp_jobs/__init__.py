"""Dagster jobs, schedules and sensors, and the command line."""

from regrasp import offline as offline
