"""The records, schemas, units and errors that every other package shares."""
