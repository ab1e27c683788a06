"""Real processes under a thousand faults, judged by their sensors' ledgers and the true clock."""
