"""The physical model: a round in seconds and bytes. See docs/physical-model.md."""
