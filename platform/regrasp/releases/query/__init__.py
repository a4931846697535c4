"""Ask a release or a profile a question in SQL."""
