"""Find defects of the data, and decide what may be released."""
