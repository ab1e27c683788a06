# For `promtool test rules`. The network "well" must set off nothing.
rule_files: [../../../examples/dashboards/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="rootward",instance="well"}', values: 1x20}
      - {series: 'up{job="rootward",instance="ill"}', values: 0x20}
      - {series: 'rootward_stale{network="well"}', values: 0x14 1 0x5}
      - {series: 'rootward_stale{network="hung"}', values: 0x12 1x7}
      - {series: 'rootward_rounds_total{network="well",status="complete"}', values: 0+6x20}
      - {series: 'rootward_rounds_total{network="ill",status="complete"}', values: 4x20}
      - {series: 'rootward_rounds_total{network="ill",status="failed"}', values: 0+6x20}
      - {series: 'rootward_status{network="ill",status="partial"}', values: 1x20}
      - {series: 'rootward_node_missing{network="ill",node="7"}', values: 1x20}
      - {series: 'rootward_node_incomplete{network="ill",node="8"}', values: 1x20}
      - {series: 'rootward_status{network="failing",status="partial"}', values: 0x20}
      - {series: 'rootward_node_missing{network="failing",node="7"}', values: 1x20}
      - {series: 'rootward_round_latency_seconds_bucket{network="well",le="5.0"}', values: 0+6x20}
      - {series: 'rootward_round_latency_seconds_bucket{network="well",le="+Inf"}', values: 0+6x20}
      - {series: 'rootward_round_latency_seconds_bucket{network="ill",le="5.0"}', values: 0+3x20}
      - {series: 'rootward_round_latency_seconds_bucket{network="ill",le="10.0"}', values: 0+6x20}
      - {series: 'rootward_round_latency_seconds_bucket{network="ill",le="+Inf"}', values: 0+6x20}
      - {series: 'rootward_result{network="well",field="max"}', values: 80x20}
      - {series: 'rootward_result{network="ill",field="max"}', values: 81x20}
      # One node is over for a moment, and one was for long, until its series ended.
      - {series: 'rootward_result_node{network="well",field="nodes_above",node="1"}', values: _x15 1}
      - {series: 'rootward_result_node{network="well",field="nodes_above",node="2"}', values: 1x13 stale}
      - {series: 'rootward_result_node{network="well",field="highest/0",node="3"}', values: 1x20}
      - {series: 'rootward_result_node{network="ill",field="nodes_above",node="pump 4"}', values: 1x20}
    alert_rule_test:
      - alertname: RootwardSensorOverLimit
        eval_time: 15m
        exp_alerts:
          - exp_labels: {network: ill, field: nodes_above, node: pump 4}
            exp_annotations: {summary: Sensor pump 4 of ill is over its limit.}
    promql_expr_test:
      - expr: count by (alertname, network, instance) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="RootwardDown",instance="ill"}', value: 1}
          - {labels: '{alertname="RootwardStale",network="hung"}', value: 1}
          - {labels: '{alertname="RootwardNoResults",network="ill"}', value: 1}
          - {labels: '{alertname="RootwardNodeMissing",network="ill"}', value: 1}
          - {labels: '{alertname="RootwardNodeIncomplete",network="ill"}', value: 1}
          - {labels: '{alertname="RootwardSlow",network="ill"}', value: 1}
          - {labels: '{alertname="RootwardHighReading",network="ill"}', value: 1}
          - {labels: '{alertname="RootwardSensorOverLimit",network="ill"}', value: 1}
