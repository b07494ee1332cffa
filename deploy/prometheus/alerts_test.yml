# promtool test rules deploy/prometheus/alerts_test.yml
rule_files: [alerts.yml]

tests:
  - name: a busy, healthy pipeline raises nothing
    interval: 1m
    input_series:
      - {series: 'turnstream_ready{role="sessions"}', values: 1x60}
      - {series: 'turnstream_ready{role="enrich"}', values: 1x60}
      - {series: 'turnstream_ready{role="archive"}', values: 1x60}
      - {series: 'turnstream_lag_records{role="archive"}', values: 2000x60}
      - {series: 'turnstream_records_total{role="archive"}', values: 0+60000x60}
      - {series: 'turnstream_turn_to_context_seconds_bucket{le="0.1"}', values: 0+999x60}
      - {series: 'turnstream_turn_to_context_seconds_bucket{le="+Inf"}', values: 0+1000x60}
      - {series: turnstream_contexts_total, values: 0+1000x60}
      - {series: 'turnstream_degraded_contexts_total{reason="interim"}', values: 0+500x60}
      - {series: 'turnstream_jobs_total{kind="summary",outcome="done"}', values: 0+99x60}
      - {series: 'turnstream_jobs_total{kind="summary",outcome="fallback"}', values: 0+1x60}
      - {series: turnstream_dead_letters_total, values: 3x60}
      - {series: turnstream_redis_losses_total, values: 1x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 1h, exp_samples: []}

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'turnstream_ready{role="sessions"}', values: 0x60}
      - {series: 'turnstream_ready{role="enrich"}', values: 0x60}
      - {series: 'turnstream_lag_records{role="enrich"}', values: 500x60}
      - {series: 'turnstream_records_total{role="enrich"}', values: 0+60x60}
      - {series: 'turnstream_turn_to_context_seconds_bucket{le="1.0"}', values: 0+900x60}
      - {series: 'turnstream_turn_to_context_seconds_bucket{le="2.5"}', values: 0+1000x60}
      - {series: 'turnstream_turn_to_context_seconds_bucket{le="+Inf"}', values: 0+1000x60}
      - {series: turnstream_contexts_total, values: 0+1000x60}
      - {series: 'turnstream_degraded_contexts_total{reason="summary"}', values: 0+500x60}
      - {series: 'turnstream_jobs_total{kind="summary",outcome="fallback"}', values: 0+9x60}
      - {series: turnstream_dead_letters_total, values: 0+1x60}
      - {series: turnstream_redis_losses_total, values: _x50 1x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="TurnstreamNoSessionsWorker"}', value: 1}
          - {labels: '{alertname="TurnstreamNoEnrichWorker"}', value: 1}
          - {labels: '{alertname="TurnstreamNoArchiveWorker"}', value: 1}
          - {labels: '{alertname="TurnstreamWorkerNotReady"}', value: 1}
          - {labels: '{alertname="TurnstreamSlowContexts"}', value: 1}
          - {labels: '{alertname="TurnstreamFallingBehind"}', value: 1}
          - {labels: '{alertname="TurnstreamDeadLetters"}', value: 1}
          - {labels: '{alertname="TurnstreamDegradedContexts"}', value: 1}
          - {labels: '{alertname="TurnstreamJobsFailing"}', value: 1}
          - {labels: '{alertname="TurnstreamRedisLostData"}', value: 1}
