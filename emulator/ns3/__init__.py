"""Links that are one Wi-Fi channel, which ns-3 simulates in real time between the namespaces."""
