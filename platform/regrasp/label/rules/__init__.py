"""Rules that label without examples."""
