"""Dagster jobs, schedules and sensors, and the command line."""
