"""Where work runs, and whose code it may run."""
