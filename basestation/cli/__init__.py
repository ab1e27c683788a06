"""The basestation's commands. Each module's `COMMANDS` are mounted in rootward.py."""
