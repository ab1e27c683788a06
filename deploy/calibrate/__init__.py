"""Measures a reducer and the links on real hosts."""
