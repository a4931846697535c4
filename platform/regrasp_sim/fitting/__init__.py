"""Fit a scenario's noise, delay and friction to a real release."""
