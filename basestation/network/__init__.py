"""The routing tree, and the files and generators that it comes from."""
