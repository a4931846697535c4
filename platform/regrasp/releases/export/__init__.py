"""Copies of a release that other tools read."""
