# promtool test rules alerts.test.yaml. Each case has one process that must alert, and others that must not.
rule_files: [alerts.yaml]

tests:
  - name: a process that stays down, but not a restart or another job
    interval: 1m
    input_series:
      - {series: 'up{job="daypack-worker", instance="down"}', values: 1 0x10}
      - {series: 'up{job="daypack-worker", instance="restarting"}', values: 1x7 0 0 0}
      - {series: 'up{job="other", instance="down"}', values: 0x10}
    promql_expr_test:
      - expr: &firing count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="DaypackDown", instance="down"}', value: 1}]

  - name: staleness that lasts, but not that of a worker's restart
    interval: 1m
    input_series:
      - {series: 'daypack_staleness_seconds{instance="stale"}', values: 0+60x10}
      - {series: 'daypack_staleness_seconds{instance="restarting"}', values: 0x7 60 120 180}
      - {series: 'daypack_staleness_seconds{instance="fresh"}', values: 0.5x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="DaypackStale", instance="stale"}', value: 1}]

  - name: lag that lasts, but not a burst
    interval: 1m
    input_series:
      - {series: 'daypack_lag_records{instance="behind"}', values: 20000x15}
      - {series: 'daypack_lag_records{instance="burst"}', values: 0x10 90000x4}
      - {series: 'daypack_lag_records{instance="busy"}', values: 900x15}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="DaypackLagging", instance="behind"}', value: 1}]

  - name: a new dead letter, even before the first scrape, but not an old one or a restart
    interval: 1m
    input_series:
      - {series: 'daypack_dead_letters_total{instance="new"}', values: 0x25 1x4}
      - {series: 'daypack_dead_letters_total{instance="just-started"}', values: _x26 2x4}
      - {series: 'daypack_dead_letters_total{instance="old"}', values: 0 3x29}
      - {series: 'daypack_dead_letters_total{instance="restarted"}', values: 3x25 0x4}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="DaypackDeadLetters", instance="new"}', value: 1}
          - {labels: '{alertname="DaypackDeadLetters", instance="just-started"}', value: 1}

  - name: the last step of a ladder, but not an earlier one
    interval: 1m
    input_series:
      - {series: 'daypack_ladder_steps_total{instance="near", step="1"}', values: 0+9x10}
      - {series: 'daypack_ladder_steps_total{instance="near", step="2"}', values: 0x5 1x4}
      - {series: 'daypack_ladder_steps_total{instance="roomy", step="1"}', values: 0+9x10}
      - {series: 'daypack_ladder_steps_total{instance="roomy", step="2"}', values: 0+9x10}
      - {series: 'daypack_ladder_steps_total{instance="roomy", step="3"}', values: 0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="DaypackNearFloor", instance="near"}', value: 1}]

  - name: a new floor error, but not an old one
    interval: 1m
    input_series:
      - {series: 'daypack_floor_errors_total{instance="new"}', values: 0x25 1x4}
      - {series: 'daypack_floor_errors_total{instance="old"}', values: 0 1x29}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: [{labels: '{alertname="DaypackBelowFloor", instance="new"}', value: 1}]
