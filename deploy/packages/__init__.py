"""The Python packages that a host needs, gathered on the workstation."""
