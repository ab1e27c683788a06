"""The user's hosts: how they are named and reached, and what is on them."""
