"""Tools for a reducer before it runs: checking its laws, and measuring its costs."""
