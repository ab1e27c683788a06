"""What each host is to run: units, brokers and rights."""
