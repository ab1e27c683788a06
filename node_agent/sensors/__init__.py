"""Runs a user's live sensor, and gives its readings with their times. It knows no slot."""
