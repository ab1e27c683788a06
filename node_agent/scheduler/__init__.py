"""The distributed schedulers, which agents run among themselves."""
