"""A live sensor's readings on disk: checked, timed, and given slots when they are asked for."""
