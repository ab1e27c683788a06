"""The readings on which a reducer's costs are measured, and whether those costs still hold."""
