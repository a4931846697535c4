"""A model on a running robot: the runtime, ingestion's decoder and a transport."""
