"""Several jobs that share a round: their inputs, their simulation and their plan."""
