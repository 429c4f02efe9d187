# For `promtool test rules`. Samples are a minute apart. The instance `good` must never alert.
rule_files: [../../deploy/prometheus/alerts.yml]

tests:
  - name: A server is down
    interval: 1m
    input_series:
      - series: up{instance="bad", job="gradwire"}
        values: 1 0x10
      - series: up{instance="good", job="gradwire"}
        values: 1 1 1 0 1x7
    alert_rule_test:
      - {eval_time: 2m, alertname: GradwireDown, exp_alerts: []}
      - eval_time: 4m
        alertname: GradwireDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, job: gradwire}
            exp_annotations:
              summary: The server does not answer scrapes.

  - name: There is no target
    interval: 1m
    input_series:
      - series: up{instance="good", job="other"}
        values: 1x10
    alert_rule_test:
      - eval_time: 3m
        alertname: GradwireDown
        exp_alerts:
          - exp_labels: {severity: critical, job: gradwire}
            exp_annotations:
              summary: The server does not answer scrapes.

  - name: Three restarts, against one
    interval: 1m
    input_series:
      - series: gradwire_launches_total{instance="bad"}
        values: 90 5 80 5 70 5+1x40
      - series: gradwire_launches_total{instance="good"}
        values: 90 5+1x45
    alert_rule_test:
      - {eval_time: 4m, alertname: GradwireRestarting, exp_alerts: []}
      - eval_time: 6m
        alertname: GradwireRestarting
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations:
              summary: The server keeps restarting. Exit code 3 means a device error.
      - {eval_time: 40m, alertname: GradwireRestarting, exp_alerts: []}

  - name: One failed save
    interval: 1m
    input_series:
      - series: gradwire_saves_total{instance="bad", outcome="failed"}
        values: 0 0 0 1x30
      - series: gradwire_saves_total{instance="good", outcome="ok"}
        values: 0+1x30
    alert_rule_test:
      - {eval_time: 2m, alertname: GradwireSavesFailing, exp_alerts: []}
      - eval_time: 4m
        alertname: GradwireSavesFailing
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, outcome: failed}
            exp_annotations:
              summary: A save failed. Check the state volume's free space.
      - {eval_time: 25m, alertname: GradwireSavesFailing, exp_alerts: []}

  - name: Damage, until it is cleared
    interval: 1m
    input_series:
      - series: gradwire_damaged_objects{instance="bad"}
        values: 2 2 0
    alert_rule_test:
      - eval_time: 1m
        alertname: GradwireDamagedState
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations:
              summary: Saved objects are damaged, and are not served. The log names them.
      - {eval_time: 2m, alertname: GradwireDamagedState, exp_alerts: []}

  - name: The server's errors count, and the client's don't
    interval: 1m
    input_series:
      - series: gradwire_calls_total{instance="bad", method="Evaluate", code="OK"}
        values: 0+98x20
      - series: gradwire_calls_total{instance="bad", method="ComputeGradient", code="INTERNAL"}
        values: 0+2x20
      - series: gradwire_calls_total{instance="good", method="ComputeGradient", code="INVALID_ARGUMENT"}
        values: 0+500x20
      - series: gradwire_calls_total{instance="good", method="ComputeGradient", code="INTERNAL"}
        values: 0+2x20
    alert_rule_test:
      - {eval_time: 4m, alertname: GradwireInternalErrors, exp_alerts: []}
      - eval_time: 10m
        alertname: GradwireInternalErrors
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations:
              summary: Over 1% of calls fail through no fault of the client.

  - name: 6% refused, against 4%
    interval: 1m
    input_series:
      - series: gradwire_calls_total{instance="bad", method="Evaluate", code="OK"}
        values: 0+94x20
      - series: gradwire_calls_total{instance="bad", method="ComputeGradient", code="RESOURCE_EXHAUSTED"}
        values: 0+6x20
      - series: gradwire_calls_total{instance="good", method="Evaluate", code="OK"}
        values: 0+96x20
      - series: gradwire_calls_total{instance="good", method="ComputeGradient", code="RESOURCE_EXHAUSTED"}
        values: 0+4x20
    alert_rule_test:
      - {eval_time: 9m, alertname: GradwireAtLimits, exp_alerts: []}
      - eval_time: 15m
        alertname: GradwireAtLimits
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: Over 5% of calls are refused at a limit.

  - name: Two bad tokens a second, against one in two seconds
    interval: 1m
    input_series:
      - series: gradwire_calls_total{instance="bad", method="ComputeGradient", code="UNAUTHENTICATED"}
        values: 0+120x20
      - series: gradwire_calls_total{instance="good", method="ComputeGradient", code="UNAUTHENTICATED"}
        values: 0+30x20
      - series: gradwire_calls_total{instance="good", method="Evaluate", code="OK"}
        values: 0+900x20
    alert_rule_test:
      - {eval_time: 9m, alertname: GradwireBadTokens, exp_alerts: []}
      - eval_time: 15m
        alertname: GradwireBadTokens
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: More than one call a second has no valid token.

  - name: 95% of the memory, against 85%
    interval: 1m
    input_series:
      - series: gradwire_device_memory_used_bytes{instance="bad"}
        values: 95x20
      - series: gradwire_device_memory_limit_bytes{instance="bad"}
        values: 100x20
      - series: gradwire_device_memory_used_bytes{instance="good"}
        values: 85x20
      - series: gradwire_device_memory_limit_bytes{instance="good"}
        values: 100x20
    alert_rule_test:
      - {eval_time: 9m, alertname: GradwireMemoryNearlyFull, exp_alerts: []}
      - eval_time: 11m
        alertname: GradwireMemoryNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: Over 90% of the device's memory is in use.

  - name: One tenant of two is full, and a limit of 0 is none
    interval: 1m
    input_series:
      - series: gradwire_tenant_memory_used_bytes{instance="bad", tenant="vision"}
        values: 95x20
      - series: gradwire_tenant_memory_used_bytes{instance="bad", tenant="speech"}
        values: 85x20
      - series: gradwire_tenant_memory_limit_bytes{instance="bad"}
        values: 100x20
      - series: gradwire_tenant_memory_used_bytes{instance="good", tenant="vision"}
        values: 95x20
      - series: gradwire_tenant_memory_limit_bytes{instance="good"}
        values: 0x20
    alert_rule_test:
      - {eval_time: 9m, alertname: GradwireTenantMemoryNearlyFull, exp_alerts: []}
      - eval_time: 11m
        alertname: GradwireTenantMemoryNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, tenant: vision}
            exp_annotations:
              summary: Tenant vision uses over 90% of its memory.

  - name: 10% of calls wait long, against 2%
    interval: 1m
    input_series:
      - series: gradwire_queue_seconds_bucket{instance="bad", le="1"}
        values: 0+90x20
      - series: gradwire_queue_seconds_bucket{instance="bad", le="10"}
        values: 0+100x20
      - series: gradwire_queue_seconds_bucket{instance="bad", le="+Inf"}
        values: 0+100x20
      - series: gradwire_queue_seconds_bucket{instance="good", le="1"}
        values: 0+98x20
      - series: gradwire_queue_seconds_bucket{instance="good", le="10"}
        values: 0+100x20
      - series: gradwire_queue_seconds_bucket{instance="good", le="+Inf"}
        values: 0+100x20
    alert_rule_test:
      - {eval_time: 9m, alertname: GradwireSlowQueue, exp_alerts: []}
      - eval_time: 15m
        alertname: GradwireSlowQueue
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: One call in 20 waits over a second for the device.

  - name: Compiling for ever, against ten minutes of it
    interval: 1m
    input_series:
      - series: gradwire_compile_seconds_sum{instance="bad"}
        values: 0+30x50
      - series: gradwire_compile_seconds_sum{instance="good"}
        values: 0+60x10 600x40
    alert_rule_test:
      - {eval_time: 25m, alertname: GradwireAlwaysCompiling, exp_alerts: []}
      - eval_time: 40m
        alertname: GradwireAlwaysCompiling
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: A quarter of the time goes to compiling. Shapes or constants keep changing.

  - name: Steady NaNs, against one, and stale gradients
    interval: 1m
    input_series:
      - series: gradwire_refused_gradients_total{instance="bad", reason="non_finite"}
        values: 0+1x30
      - series: gradwire_refused_gradients_total{instance="good", reason="non_finite"}
        values: 0x9 1x20
      - series: gradwire_refused_gradients_total{instance="good", reason="stale"}
        values: 0+9x30
    alert_rule_test:
      - {eval_time: 12m, alertname: GradwireNonFiniteGradients, exp_alerts: []}
      - eval_time: 20m
        alertname: GradwireNonFiniteGradients
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, reason: non_finite}
            exp_annotations:
              summary: Gradients keep holding NaN or infinity. A run may have diverged.

  - name: A peer that stays away, against one that restarts
    interval: 1m
    input_series:
      - series: gradwire_calls_total{instance="bad", method="AllReduce", code="UNAVAILABLE"}
        values: 0+2x30
      - series: gradwire_calls_total{instance="good", method="AllReduce", code="UNAVAILABLE"}
        values: 0x5 3x25
      - series: gradwire_calls_total{instance="good", method="Evaluate", code="UNAVAILABLE"}
        values: 0+2x30
    alert_rule_test:
      - {eval_time: 8m, alertname: GradwireCollectivesFailing, exp_alerts: []}
      - eval_time: 18m
        alertname: GradwireCollectivesFailing
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: Collectives keep failing. The clients' errors name the rank that is missing.
