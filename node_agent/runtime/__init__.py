"""What any of our programs needs of its process: an event loop, a console and users' code."""
