"""Tables of readings, divided among nodes and rounds."""
