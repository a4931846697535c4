"""Find the defects of each log and of the whole dataset, and validate the suites."""
