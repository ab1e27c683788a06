"""The schedulers, which choose each node's role. `registry` lists them."""
