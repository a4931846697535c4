"""Recognise a recording that arrives again in another file."""
