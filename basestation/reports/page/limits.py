"""Limits that several of the page's panels share."""

# Characters of a user's text, such as an id, a label or an error.
MAX_TEXT = 200
