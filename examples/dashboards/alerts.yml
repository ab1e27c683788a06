# The times suit a period of 10 s. See docs/dashboards.md.
groups:
  - name: rootward
    rules:
      - alert: RootwardDown
        expr: up{job="rootward"} == 0
        for: 2m
        annotations:
          summary: The basestation at {{ $labels.instance }} does not answer.

      # The alerts on nodes and results below end when the last round is withdrawn. This takes over.
      - alert: RootwardStale
        expr: rootward_stale == 1
        for: 1m
        annotations:
          summary: The last round of {{ $labels.network }} is over three periods old.

      # This counts rounds, and so does not rely on the clock of a Pi.
      - alert: RootwardNoResults
        expr: sum by (network) (increase(rootward_rounds_total{status!="failed"}[2m])) == 0
        for: 2m
        annotations:
          summary: No round of {{ $labels.network }} gives a result.

      - alert: RootwardNodeMissing
        expr: rootward_node_missing and on (network) rootward_status{status="partial"} == 1
        for: 5m
        annotations:
          summary: Node {{ $labels.node }} of {{ $labels.network }} is missing.

      - alert: RootwardNodeIncomplete
        expr: rootward_node_incomplete
        for: 5m
        annotations:
          summary: The stream of node {{ $labels.node }} of {{ $labels.network }} has gaps.

      - alert: RootwardSlow
        expr: histogram_quantile(0.9, rate(rootward_round_latency_seconds_bucket[10m])) > 5
        for: 10m
        annotations:
          summary: Over a tenth of the rounds of {{ $labels.network }} take more than 5 s.

      # An alarm on the result itself. Put in your own field and limit.
      - alert: RootwardHighReading
        expr: rootward_result{field="max"} > 80
        for: 1m
        annotations:
          summary: A reading in {{ $labels.network }} is {{ $value }}.

      # For a job with `reducer = "extremes"` and `high`. Each node has an alert of its own, so the
      # wait goes on while nodes take turns as the highest.
      - alert: RootwardSensorOverLimit
        expr: rootward_result_node{field="nodes_above"}
        for: 1m
        annotations:
          summary: Sensor {{ $labels.node }} of {{ $labels.network }} is over its limit.
