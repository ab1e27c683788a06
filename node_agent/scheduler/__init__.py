"""The distributed scheduler, which agents run among themselves."""
