"""`rootward samples`, which reaches the agents of a deployment as well as those of a local run."""
