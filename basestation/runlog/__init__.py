"""The run folder and its logs: their schema, their writer and their reader."""
