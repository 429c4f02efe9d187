groups:
  - name: gradwire
    rules:
      - alert: GradwireDown
        expr: up{job="gradwire"} == 0 or absent(up{job="gradwire"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The server does not answer scrapes.

      # A supervisor restarts it too quickly for GradwireDown.
      - alert: GradwireRestarting
        expr: resets(gradwire_launches_total[30m]) >= 3
        labels: {severity: critical}
        annotations:
          summary: The server keeps restarting. Exit code 3 means a device error.

      - alert: GradwireSavesFailing
        expr: increase(gradwire_saves_total{outcome="failed"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: A save failed. Check the state volume's free space.

      - alert: GradwireDamagedState
        expr: gradwire_damaged_objects > 0
        labels: {severity: critical}
        annotations:
          summary: Saved objects are damaged, and are not served. The log names them.

      - alert: GradwireInternalErrors
        expr: |
          sum without (method, code) (rate(gradwire_calls_total{code=~"INTERNAL|UNKNOWN|DATA_LOSS"}[5m]))
            / sum without (method, code) (rate(gradwire_calls_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of calls fail through no fault of the client.

      - alert: GradwireAtLimits
        expr: |
          sum without (method, code) (rate(gradwire_calls_total{code="RESOURCE_EXHAUSTED"}[5m]))
            / sum without (method, code) (rate(gradwire_calls_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of calls are refused at a limit.

      - alert: GradwireBadTokens
        expr: sum without (method, code) (rate(gradwire_calls_total{code="UNAUTHENTICATED"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than one call a second has no valid token.

      - alert: GradwireMemoryNearlyFull
        expr: gradwire_device_memory_used_bytes / gradwire_device_memory_limit_bytes > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 90% of the device's memory is in use.

      - alert: GradwireTenantMemoryNearlyFull
        expr: |
          gradwire_tenant_memory_used_bytes
            / ignoring (tenant) group_left () (gradwire_tenant_memory_limit_bytes > 0) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Tenant {{ $labels.tenant }} uses over 90% of its memory.

      - alert: GradwireSlowQueue
        expr: histogram_quantile(0.95, rate(gradwire_queue_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One call in 20 waits over a second for the device.

      - alert: GradwireAlwaysCompiling
        expr: rate(gradwire_compile_seconds_sum[5m]) > 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A quarter of the time goes to compiling. Shapes or constants keep changing.

      - alert: GradwireNonFiniteGradients
        expr: increase(gradwire_refused_gradients_total{reason="non_finite"}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Gradients keep holding NaN or infinity. A run may have diverged.

      - alert: GradwireCollectivesFailing
        expr: |
          sum without (method, code) (
            increase(gradwire_calls_total{method=~"AllReduce|Broadcast", code="UNAVAILABLE"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Collectives keep failing. The clients' errors name the rank that is missing.
