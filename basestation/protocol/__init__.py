"""The basestation's side of the protocol. Free of I/O."""
