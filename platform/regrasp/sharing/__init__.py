"""Pack a release or a model for another person, and take a pack into a home."""
