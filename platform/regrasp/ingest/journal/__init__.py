"""What a node wrote in the journal of each clip."""
