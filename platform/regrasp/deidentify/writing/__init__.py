"""Finds writing in a picture, and tells what it stands on. `deidentify.text` joins these."""
