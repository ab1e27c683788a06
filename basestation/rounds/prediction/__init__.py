"""What the basestation expects of the next round, and what it learns from the last."""
