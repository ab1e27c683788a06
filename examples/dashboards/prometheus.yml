# For a basestation on the same host, with `prometheus = 9464` under [outputs].
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: rootward
    static_configs:
      - targets: ["127.0.0.1:9464"]
