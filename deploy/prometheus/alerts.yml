# `page`: replies are late or missing. `ticket`: they go on, but with worse contexts or records.
groups:
  - name: turnstream
    rules:
      - alert: TurnstreamNoSessionsWorker
        expr: absent(turnstream_ready{role="sessions"} == 1)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No sessions worker is ready, so turns wait in Kafka and get no context.

      - alert: TurnstreamNoEnrichWorker
        expr: absent(turnstream_ready{role="enrich"} == 1)
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: No enrich worker is ready, so contexts get no new summaries or vectors.

      - alert: TurnstreamNoArchiveWorker
        expr: absent(turnstream_ready{role="archive"} == 1)
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: No archive worker is ready, so nothing is logged, restored or erased in ClickHouse.

      - alert: TurnstreamWorkerNotReady
        expr: turnstream_ready{role="sessions"} == 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} is stalled or waits for a store. Its log says which."

      - alert: TurnstreamSlowContexts
        expr: >-
          histogram_quantile(0.99,
            sum by (job, le) (rate(turnstream_turn_to_context_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: page}
        annotations:
          summary: More than 1% of contexts take over a second. Add sessions workers.

      - alert: TurnstreamFallingBehind
        expr: >-
          sum by (job, role) (turnstream_lag_records)
          > 100 + 60 * sum by (job, role) (rate(turnstream_records_total[5m]))
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "The {{ $labels.role }} role has over a minute's work waiting."

      - alert: TurnstreamDeadLetters
        expr: sum by (job) (increase(turnstream_dead_letters_total[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: Records were refused. `turnstream dead-letters` gives the reasons.

      - alert: TurnstreamDegradedContexts
        expr: >-
          sum by (job, reason) (rate(turnstream_degraded_contexts_total{reason=~"summary|vectors|attention|history"}[10m]))
          / ignoring (reason) group_left sum by (job) (rate(turnstream_contexts_total[10m])) > 0.1
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Over 10% of contexts go out without their {{ $labels.reason }}."

      - alert: TurnstreamJobsFailing
        expr: >-
          sum by (job, kind) (rate(turnstream_jobs_total{outcome!="done"}[10m]))
          / sum by (job, kind) (rate(turnstream_jobs_total[10m])) > 0.2
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Over 20% of {{ $labels.kind }} jobs fail, or fall back from Claude to TextRank."

      - alert: TurnstreamRedisLostData
        # A worker may find the loss before its first scrape, and then shows no increase.
        expr: >-
          increase(turnstream_redis_losses_total[30m]) > 0
          or (turnstream_redis_losses_total > 0 unless turnstream_redis_losses_total offset 30m)
        labels: {severity: ticket}
        annotations:
          summary: Redis lost data, and sessions come back from ClickHouse. Check its persistence.
