# Run with `promtool test rules datum.rules.test.yaml`.
rule_files: [datum.rules.yaml]

tests:
  - name: down, but not a node that never had an agent
    interval: 1m
    input_series:
      - {series: 'up{job="datum",instance="fine"}', values: 1x30}
      - {series: 'datum_agent_info{job="datum",instance="fine"}', values: 1x30}
      - {series: 'up{job="datum",instance="never"}', values: 0x30}
      - {series: 'up{job="node",instance="lost"}', values: 1x30}
      - {series: 'datum_agent_info{job="node",instance="lost"}', values: 1 1 stale}
      - {series: 'up{job="node",instance="other"}', values: 0x30}
    alert_rule_test:
      - {alertname: DatumAgentDown, eval_time: 9m, exp_alerts: []}
      - alertname: DatumAgentDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: datum, instance: never}
            exp_annotations:
              summary: "The datum agent on never does not answer"
              description: "Nothing is known to repair drift there. See `systemctl status datum`."
          - exp_labels: {severity: warning, job: node, instance: lost}
            exp_annotations:
              summary: "The datum agent on lost does not answer"
              description: "Nothing is known to repair drift there. See `systemctl status datum`."

  - name: stale by its own interval, but not before any pass
    interval: 1m
    input_series:
      - {series: 'datum_pass_last_attempt_timestamp_seconds{job="datum",instance="hung"}', values: 1x60}
      - {series: 'datum_schedule_interval_seconds{job="datum",instance="hung"}', values: 600x60}
      - {series: 'datum_pass_last_attempt_timestamp_seconds{job="datum",instance="slow"}', values: 1x60}
      - {series: 'datum_schedule_interval_seconds{job="datum",instance="slow"}', values: 3600x60}
      - {series: 'datum_pass_last_attempt_timestamp_seconds{job="datum",instance="new"}', values: 0x60}
      - {series: 'datum_schedule_interval_seconds{job="datum",instance="new"}', values: 600x60}
    alert_rule_test:
      - {alertname: DatumAgentStale, eval_time: 30m, exp_alerts: []}
      - alertname: DatumAgentStale
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: datum, instance: hung}
            exp_annotations:
              summary: "hung has made no pass for two intervals"
              description: "The agent answers, but its state is out of date. See `journalctl -u datum`."

  - name: overrunning, but not for a moment
    interval: 1m
    input_series:
      - {series: 'datum_pass_overrunning{job="datum",instance="hung"}', values: 1x10}
      - {series: 'datum_pass_overrunning{job="datum",instance="late"}', values: 0x3 1 0x5}
    alert_rule_test:
      - {alertname: DatumPassOverrunning, eval_time: 1m, exp_alerts: []}
      - alertname: DatumPassOverrunning
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: datum, instance: hung}
            exp_annotations:
              summary: "A pass on hung is running past its timeout"
              description: "No other drift is repaired meanwhile. `datum status` there names the step."

  - name: failing, but not once
    interval: 1m
    input_series:
      - {series: 'datum_host_state{job="datum",instance="bad",state="failed"}', values: 1x30}
      - {series: 'datum_host_state{job="datum",instance="blip",state="failed"}', values: 1x5 0x25}
    alert_rule_test:
      - {alertname: DatumHostFailing, eval_time: 14m, exp_alerts: []}
      - alertname: DatumHostFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: datum, instance: bad, state: failed}
            exp_annotations:
              summary: "Passes on bad keep failing"
              description: "`datum status` there names the resources and the causes."

  - name: stuck, though the reason changes
    interval: 1m
    input_series:
      - {series: 'datum_source_error{job="datum",instance="stuck",reason="invalid"}', values: 1x30 0x40}
      - {series: 'datum_source_error{job="datum",instance="stuck",reason="unreachable"}', values: 0x30 1x40}
      - {series: 'datum_source_error{job="datum",instance="fixed",reason="invalid"}', values: 1x30 0x40}
    alert_rule_test:
      - {alertname: DatumRevisionStuck, eval_time: 59m, exp_alerts: []}
      - alertname: DatumRevisionStuck
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, job: datum, instance: stuck}
            exp_annotations:
              summary: "stuck is stuck on an old revision"
              description: "It can't reach, trust or load the newest. `datum status` there says which."

  - name: contested on and off, but not briefly
    interval: 1m
    input_series:
      - {series: 'datum_resources_contested{job="datum",instance="fight"}', values: 1x3 0x2 1x3 0x2 1x3 0x2 1x3}
      - {series: 'datum_resources_contested{job="datum",instance="brief"}', values: 1x2 0x25}
    alert_rule_test:
      - {alertname: DatumResourceContested, eval_time: 14m, exp_alerts: []}
      - alertname: DatumResourceContested
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: datum, instance: fight}
            exp_annotations:
              summary: "Something on fight keeps undoing datum's repairs"
              description: "`datum status` there names the resources."
