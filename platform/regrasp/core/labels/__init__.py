"""What labels mean: their kinds, their precedence, and the ground truth that they give."""
