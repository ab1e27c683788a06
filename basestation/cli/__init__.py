"""The basestation's commands."""
