"""Serialised messages become nested Arrow arrays, a batch at a time."""
