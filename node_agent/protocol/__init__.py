"""The messages, and a node's side of the protocol. Free of I/O."""
