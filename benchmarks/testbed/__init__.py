"""What the benchmarks on real links share: ns-3's Wi-Fi channel, and a bare MQTT reference."""
