"""Schedulers side by side: the runs, their standings and their figures."""
