"""Nested messages become the flat columns of a stream."""
