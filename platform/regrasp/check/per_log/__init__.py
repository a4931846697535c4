"""Checks that need one log and nothing else."""
