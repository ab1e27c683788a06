"""Fits a scenario and its node table to what the agents of a run observed."""
