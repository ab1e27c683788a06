"""Where a node's own readings come from, and the spool that keeps them."""
