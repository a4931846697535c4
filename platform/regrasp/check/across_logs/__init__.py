"""Checks that compare logs, by the figures measured on each."""
