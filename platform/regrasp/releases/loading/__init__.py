"""What windows can hold beside signals: frames, embeddings and the next actions."""
