# Prometheus alerts for a fleet of datum agents. Add this file to `rule_files`.
groups:
  - name: datum
    rules:
      - alert: DatumAgentDown
        # A target of the job `datum`, or of any other that has had an agent in the last day.
        expr: |
          (up{job="datum"} or up and on (job, instance) last_over_time(datum_agent_info[1d]))
            unless on (job, instance) datum_agent_info
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The datum agent on {{ $labels.instance }} does not answer"
          description: "Nothing is known to repair drift there. See `systemctl status datum`."

      - alert: DatumAgentStale
        expr: |
          time() - (datum_pass_last_attempt_timestamp_seconds > 0)
            > 2 * datum_schedule_interval_seconds + 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has made no pass for two intervals"
          description: "The agent answers, but its state is out of date. See `journalctl -u datum`."

      - alert: DatumPassOverrunning
        expr: datum_pass_overrunning == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A pass on {{ $labels.instance }} is running past its timeout"
          description: "No other drift is repaired meanwhile. `datum status` there names the step."

      - alert: DatumHostFailing
        expr: datum_host_state{state="failed"} == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Passes on {{ $labels.instance }} keep failing"
          description: "`datum status` there names the resources and the causes."

      - alert: DatumRevisionStuck
        expr: max without (reason) (datum_source_error) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is stuck on an old revision"
          description: "It can't reach, trust or load the newest. `datum status` there says which."

      - alert: DatumResourceContested
        # A contest ends after a minute of peace, and a slow one comes and goes.
        expr: max_over_time(datum_resources_contested[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Something on {{ $labels.instance }} keeps undoing datum's repairs"
          description: "`datum status` there names the resources."
