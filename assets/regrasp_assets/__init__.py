"""Dagster assets, checks and resources: thin wiring over the regrasp library."""

from regrasp import offline as offline
