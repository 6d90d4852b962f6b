# For `promtool test rules`. Counters are sampled once a minute: 0+60x40 is one event a second for 40 minutes.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a target that stays away is down, and one missed scrape is not
    interval: 1m
    input_series:
      - { series: 'up{job="caveat", instance="a"}', values: 1 0 1 1 0 0 0 }
    alert_rule_test:
      - { eval_time: 2m, alertname: CaveatDown }
      - eval_time: 6m
        alertname: CaveatDown
        exp_alerts:
          - exp_labels: { severity: critical, job: caveat, instance: a }
            exp_annotations: &down
              summary: Caveat is not answering Prometheus
              runbook: docs/reference/monitoring.md#caveatdown

  - name: no target at all is down too
    alert_rule_test:
      - eval_time: 2m
        alertname: CaveatDown
        exp_alerts:
          - exp_labels: { severity: critical, job: caveat }
            exp_annotations: *down

  - name: errors are the service's fault, overload is 429 and 504, and a client's mistakes are neither
    interval: 1m
    input_series:
      - { series: 'caveat_request_duration_seconds_count{model="failing", status="200"}', values: 0+90x20 }
      - { series: 'caveat_request_duration_seconds_count{model="failing", status="500"}', values: 0+5x20 }
      - { series: 'caveat_request_duration_seconds_count{model="failing", status="503"}', values: 0+5x20 }
      - { series: 'caveat_request_duration_seconds_count{model="busy", status="200"}', values: 0+80x20 }
      - { series: 'caveat_request_duration_seconds_count{model="busy", status="429"}', values: 0+15x20 }
      - { series: 'caveat_request_duration_seconds_count{model="busy", status="504"}', values: 0+5x20 }
      - { series: 'caveat_request_duration_seconds_count{model="misused", status="422"}', values: 0+999x20 }
      - { series: 'caveat_request_duration_seconds_count{model="misused", status="500"}', values: 0+1x20 }
      - { series: 'caveat_request_duration_seconds_count{model="idle", status="500"}', values: 0+0x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: CaveatErrors
        exp_alerts:
          - exp_labels: { severity: critical, model: failing }
            exp_annotations:
              summary: 10% of requests to "failing" fail
              runbook: docs/reference/monitoring.md#caveaterrors
      - eval_time: 15m
        alertname: CaveatOverload
        exp_alerts:
          - exp_labels: { severity: warning, model: busy }
            exp_annotations:
              summary: 20% of requests to "busy" are refused or late
              runbook: docs/reference/monitoring.md#caveatoverload

  - name: latency counts answered requests, so quick refusals cannot hide it
    interval: 1m
    input_series:
      - { series: 'caveat_request_duration_seconds_bucket{model="slow", status="200", le="1.0"}', values: 0+98x20 }
      - { series: 'caveat_request_duration_seconds_bucket{model="slow", status="200", le="2.5"}', values: 0+100x20 }
      - { series: 'caveat_request_duration_seconds_bucket{model="slow", status="200", le="+Inf"}', values: 0+100x20 }
      - { series: 'caveat_request_duration_seconds_bucket{model="slow", status="429", le="1.0"}', values: 0+900x20 }
      - { series: 'caveat_request_duration_seconds_bucket{model="slow", status="429", le="2.5"}', values: 0+900x20 }
      - { series: 'caveat_request_duration_seconds_bucket{model="slow", status="429", le="+Inf"}', values: 0+900x20 }
      - { series: 'caveat_request_duration_seconds_bucket{model="quick", status="200", le="1.0"}', values: 0+100x20 }
      - { series: 'caveat_request_duration_seconds_bucket{model="quick", status="200", le="+Inf"}', values: 0+100x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: CaveatLatency
        exp_alerts:
          - exp_labels: { severity: warning, model: slow }
            exp_annotations:
              summary: The p99 latency of "slow" is 1.75s
              runbook: docs/reference/monitoring.md#caveatlatency

  - name: a bundle is broken only if it stays so
    interval: 1m
    input_series:
      - { series: caveat_broken_bundles, values: 1 1 1 0 0 1+0x12 }
    alert_rule_test:
      - { eval_time: 12m, alertname: CaveatBrokenBundle }
      - eval_time: 16m
        alertname: CaveatBrokenBundle
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: A bundle in a served folder does not load
              runbook: docs/reference/monitoring.md#caveatbrokenbundle

  - name: drift is a share that neither the calibration set nor a small sample explains
    interval: 1m
    input_series:
      # 12% over two replicas, against a limit of 6%.
      - { series: 'caveat_predictions_total{model="drifted", version="1", verdict="accept", instance="a"}', values: 0+100x40 }
      - { series: 'caveat_predictions_total{model="drifted", version="1", verdict="accept", instance="b"}', values: 0+76x40 }
      - { series: 'caveat_predictions_total{model="drifted", version="1", verdict="unfamiliar", instance="b"}', values: 0+24x40 }
      - { series: 'caveat_ood_total{model="drifted", version="1", instance="a"}', values: 0+0x40 }
      - { series: 'caveat_ood_total{model="drifted", version="1", instance="b"}', values: 0+24x40 }
      - { series: 'caveat_ood_rate_limit{model="drifted", version="1", instance="a"}', values: 0.06+0x40 }
      - { series: 'caveat_ood_rate_limit{model="drifted", version="1", instance="b"}', values: 0.06+0x40 }
      # The same 12%, from a bundle with so small a calibration set that its limit is 13%.
      - { series: 'caveat_predictions_total{model="small", version="1"}', values: 0+200x40 }
      - { series: 'caveat_ood_total{model="small", version="1"}', values: 0+24x40 }
      - { series: 'caveat_ood_rate_limit{model="small", version="1"}', values: 0.13+0x40 }
      # 10% of 150 inputs: the threshold is 6% + 3 × 1.9%.
      - { series: 'caveat_predictions_total{model="unlucky", version="1"}', values: 0+5x40 }
      - { series: 'caveat_ood_total{model="unlucky", version="1"}', values: 0+0.5x40 }
      - { series: 'caveat_ood_rate_limit{model="unlucky", version="1"}', values: 0.06+0x40 }
      # Too few inputs to judge.
      - { series: 'caveat_predictions_total{model="rare", version="1"}', values: 0+1x40 }
      - { series: 'caveat_ood_total{model="rare", version="1"}', values: 0+1x40 }
      - { series: 'caveat_ood_rate_limit{model="rare", version="1"}', values: 0.06+0x40 }
      # Replaced by a recalibrated version after half an hour.
      - { series: 'caveat_predictions_total{model="mended", version="1"}', values: 0+200x30 stale }
      - { series: 'caveat_ood_total{model="mended", version="1"}', values: 0+100x30 stale }
      - { series: 'caveat_ood_rate_limit{model="mended", version="1"}', values: 0.06+0x30 stale }
      - { series: 'caveat_predictions_total{model="mended", version="2"}', values: _x31 0+200x9 }
      - { series: 'caveat_ood_total{model="mended", version="2"}', values: _x31 0+10x9 }
      - { series: 'caveat_ood_rate_limit{model="mended", version="2"}', values: _x31 0.06+0x9 }
    alert_rule_test:
      - eval_time: 40m
        alertname: CaveatDrift
        exp_alerts:
          - exp_labels: { severity: warning, model: drifted, version: "1" }
            exp_annotations:
              summary: 12% of the inputs to "drifted" are unfamiliar
              runbook: docs/reference/monitoring.md#caveatdrift

  - name: a record that drops answers, until it works again
    interval: 1m
    input_series:
      - { series: 'caveat_record_dropped_total{model="lost", instance="a"}', values: 0x4 10+10x4 50x20 }
      - { series: 'caveat_record_dropped_total{model="kept", instance="a"}', values: 0x30 }
    alert_rule_test:
      - eval_time: 8m
        alertname: CaveatRecordDropping
        exp_alerts:
          - exp_labels: { severity: warning, model: lost }
            exp_annotations:
              summary: Answers of "lost" are not being recorded
              runbook: docs/reference/monitoring.md#caveatrecorddropping
      - { eval_time: 20m, alertname: CaveatRecordDropping, exp_alerts: [] }

  - name: the record's routes fail for a while, and doubtful truths pile up
    interval: 1m
    input_series:
      - { series: 'caveat_record_errors_total{instance="a"}', values: 0x4 1+1x4 5x20 }
      - { series: 'caveat_doubtful_truths{model="psi", instance="a"}', values: 30x30 }
      - { series: 'caveat_doubtful_truths{model="typo", instance="a"}', values: 6x30 }
      - { series: 'caveat_doubtful_truths{model="typo", instance="b"}', values: 6x30 }
    alert_rule_test:
      - eval_time: 8m
        alertname: CaveatRecordFailing
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The record is refusing truths and reviews
              runbook: docs/reference/monitoring.md#caveatrecordfailing
      - { eval_time: 20m, alertname: CaveatRecordFailing, exp_alerts: [] }
      - eval_time: 20m
        alertname: CaveatDoubtfulTruths
        exp_alerts:
          - exp_labels: { severity: warning, model: psi }
            exp_annotations:
              summary: Doubtful truths of "psi" wait for a person
              runbook: docs/reference/monitoring.md#caveatdoubtfultruths

  - name: a broken promise, and one that is repaired in time
    interval: 1m
    input_series:
      - { series: 'caveat_promise_broken{model="a", promise="coverage", instance="1"}', values: 0x9 1x10 }
      - { series: 'caveat_promise_broken{model="a", promise="coverage", instance="2"}', values: 0x9 1x10 }
      - { series: 'caveat_promise_broken{model="a", promise="false_alarms", instance="1"}', values: 0x20 }
      # Repaired within two minutes.
      - { series: 'caveat_promise_broken{model="b", promise="coverage", instance="1"}', values: 0x9 1 1 0x8 }
    alert_rule_test:
      - eval_time: 11m
        alertname: CaveatPromiseBroken
      - eval_time: 16m
        alertname: CaveatPromiseBroken
        exp_alerts:
          - exp_labels: { severity: critical, model: a, promise: coverage }
            exp_annotations:
              summary: The audited truths of "a" contradict its coverage promise
              runbook: docs/reference/monitoring.md#caveatpromisebroken

  - name: a broken label, which the alert names
    interval: 1m
    input_series:
      - { series: 'caveat_promise_broken{model="a", promise="missed"}', values: 1x10 }
      - { series: 'caveat_promise_part_broken{model="a", promise="missed", label="fraud"}', values: 1x10 }
      - { series: 'caveat_promise_part_broken{model="a", promise="missed", label="honest"}', values: 0x10 }
    alert_rule_test:
      - eval_time: 8m
        alertname: CaveatPromiseBroken
        exp_alerts:
          - exp_labels: { severity: critical, model: a, promise: missed, label: fraud }
            exp_annotations:
              summary: The audited truths of "a" contradict its missed promise for the label "fraud"
              runbook: docs/reference/monitoring.md#caveatpromisebroken

  - name: a held candidate, until a person decides
    interval: 1m
    input_series:
      - { series: 'caveat_held_candidates{model="a", instance="1"}', values: 0x4 1x9 0x5 }
      - { series: 'caveat_held_candidates{model="b", instance="1"}', values: 0x20 }
    alert_rule_test:
      - { eval_time: 7m, alertname: CaveatCandidateHeld, exp_alerts: [] }
      - eval_time: 12m
        alertname: CaveatCandidateHeld
        exp_alerts:
          - exp_labels: { severity: warning, model: a }
            exp_annotations:
              summary: A new version of "a" is held, and waits for a decision
              runbook: docs/reference/monitoring.md#caveatcandidateheld
      - { eval_time: 17m, alertname: CaveatCandidateHeld, exp_alerts: [] }
