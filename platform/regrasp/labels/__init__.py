"""Import labels, derive more by rule, and decide which are in force."""
