"""Chooses parents as well as roles."""
