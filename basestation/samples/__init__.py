"""The raw samples behind a log's results, from spools on this machine or from the agents."""
