"""The keys of a scenario, from TOML and flags."""
