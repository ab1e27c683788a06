"""Runs round after round, on agents or on the simulator."""
