groups:
  - name: daypack
    rules:
      - alert: DaypackDown
        expr: up{job=~".*daypack.*"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A process does not answer, or refuses Prometheus's token, so its other alerts cannot fire.

      - alert: DaypackStale
        expr: daypack_staleness_seconds > 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Packets may miss events that are over a minute old. Check Kafka, and that workers run this spec.

      - alert: DaypackLagging
        expr: daypack_lag_records > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The views stay far behind the log. Add workers, up to the number of partitions.

      # increase() misses what a new process counted before its first scrape, which the second line catches.
      - alert: DaypackDeadLetters
        expr: >
          increase(daypack_dead_letters_total[15m]) > 0
          or (daypack_dead_letters_total > 0 unless daypack_dead_letters_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: Events could not be folded. `daypack dead` gives the causes.

      # Steps are numbered from 1, so counting them gives the label of the last one, whatever the spec.
      - alert: DaypackNearFloor
        expr: >
          increase(daypack_ladder_steps_total[1h]) > 0
          and on (job, instance, step)
          count_values by (job, instance) ("step", count by (job, instance) (daypack_ladder_steps_total))
        labels: {severity: warning}
        annotations:
          summary: Packets needed the last step of the ladder. `daypack margins` names the users.

      - alert: DaypackBelowFloor
        expr: increase(daypack_floor_errors_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Requests got no packet, because their budget was below the floor.
