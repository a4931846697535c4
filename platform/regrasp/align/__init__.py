"""Put streams on one clock and one causal grid, and cut them into episodes."""
