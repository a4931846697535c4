"""People look at the doubtful episodes, and their corrections flow into the next release."""
