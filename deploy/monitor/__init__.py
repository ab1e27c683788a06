"""Looks at a running deployment, and copies its logs."""
