"""A live view of a running basestation."""
