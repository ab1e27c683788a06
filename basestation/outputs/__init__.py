"""Results for the tools that users have: Prometheus, InfluxDB and Home Assistant."""
