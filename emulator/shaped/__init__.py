"""Shaped links: a network namespace for each node, and links of limited rate between them."""
