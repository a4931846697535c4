"""Simulated robots that fail and recover, recorded as ordinary logs."""
