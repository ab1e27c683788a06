"""An engineer's questions: deadlines, bytes, energy, capacity, and the place for the root."""
