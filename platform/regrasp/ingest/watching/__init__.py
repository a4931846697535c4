"""Follow a source between runs, at a cost that does not grow with what it already holds."""
