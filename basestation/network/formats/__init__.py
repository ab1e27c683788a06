"""Files of links, positions and graphs, each read as a mesh."""
