"""What `plan` says to improve: weak points, upgrades, and how much is left to gain."""
