"""The version of Rootward. pyproject.toml reads it here, and a deployment carries this file."""

VERSION = "0.3.0"
