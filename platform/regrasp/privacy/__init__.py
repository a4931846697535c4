"""Keep what is personal out of the lake."""
