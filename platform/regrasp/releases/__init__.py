"""Publish, derive, compare, read and export releases."""
