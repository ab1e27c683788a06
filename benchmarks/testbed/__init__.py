"""What the benchmarks on real links share: settings, measuring, and a bare MQTT reference."""
