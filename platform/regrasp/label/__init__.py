"""Label episodes by rules, and by example."""
