"""A grid of scenarios, measured into one table."""
