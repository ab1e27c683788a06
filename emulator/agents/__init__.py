"""The emulated agents: the processes that host them, and the faults that strike them."""
