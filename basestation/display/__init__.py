"""How results look outside the terminal: figures for a paper, and tables in a notebook."""
