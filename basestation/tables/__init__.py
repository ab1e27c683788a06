"""Reads CSV and its relatives, whatever the table is about."""
