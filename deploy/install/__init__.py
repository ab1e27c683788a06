"""Checks the hosts, and brings them to what they are to run."""
