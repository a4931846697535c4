"""Find raw logs, decode them, and store their streams and the labels that came with them."""
