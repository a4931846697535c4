"""Trace models to recordings, and back."""
