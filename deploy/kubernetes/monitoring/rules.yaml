# Written by deploy/generate.py from deploy/prometheus/alerts.yml.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: caveat
spec:
  groups:
    - name: caveat-service
      rules:
        - alert: CaveatDown
          expr: up{job="caveat"} == 0 or absent(up{job="caveat"})
          for: 1m
          labels:
            severity: critical
          annotations:
            summary: Caveat is not answering Prometheus
            runbook: docs/reference/monitoring.md#caveatdown

        - alert: CaveatErrors
          # A 4xx is the client's mistake, and 504 is overload.
          expr: |
            sum by (model) (rate(caveat_request_duration_seconds_count{status=~"5..", status!="504"}[5m]))
              / sum by (model) (rate(caveat_request_duration_seconds_count[5m]))
              > 0.01
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: '{{ $value | humanizePercentage }} of requests to "{{ $labels.model }}" fail'
            runbook: docs/reference/monitoring.md#caveaterrors

        - alert: CaveatLatency
          expr: |
            histogram_quantile(0.99,
              sum by (model, le) (rate(caveat_request_duration_seconds_bucket{status="200"}[5m]))
            ) > 1
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: 'The p99 latency of "{{ $labels.model }}" is {{ $value | humanizeDuration }}'
            runbook: docs/reference/monitoring.md#caveatlatency

        - alert: CaveatOverload
          expr: |
            sum by (model) (rate(caveat_request_duration_seconds_count{status=~"429|504"}[5m]))
              / sum by (model) (rate(caveat_request_duration_seconds_count[5m]))
              > 0.01
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: '{{ $value | humanizePercentage }} of requests to "{{ $labels.model }}" are refused or late'
            runbook: docs/reference/monitoring.md#caveatoverload

        - alert: CaveatBrokenBundle
          # A copy in progress is broken for a while too.
          expr: max(caveat_broken_bundles) > 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: A bundle in a served folder does not load
            runbook: docs/reference/monitoring.md#caveatbrokenbundle

        - alert: CaveatRecordFailing
          expr: sum(increase(caveat_record_errors_total[5m])) > 0
          for: 1m
          labels:
            severity: warning
          annotations:
            summary: The record is refusing truths and reviews
            runbook: docs/reference/monitoring.md#caveatrecordfailing

        - alert: CaveatDoubtfulTruths
          expr: max by (model) (caveat_doubtful_truths) >= 10
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: 'Doubtful truths of "{{ $labels.model }}" wait for a person'
            runbook: docs/reference/monitoring.md#caveatdoubtfultruths

        - alert: CaveatRecordDropping
          expr: sum by (model) (increase(caveat_record_dropped_total[5m])) > 0
          for: 1m
          labels:
            severity: warning
          annotations:
            summary: 'Answers of "{{ $labels.model }}" are not being recorded'
            runbook: docs/reference/monitoring.md#caveatrecorddropping

    - name: caveat-drift
      rules:
        - record: caveat:predictions:increase30m
          expr: sum by (model, version) (increase(caveat_predictions_total[30m]))

        - record: caveat:ood_share:ratio30m
          expr: |
            sum by (model, version) (increase(caveat_ood_total[30m])) / (caveat:predictions:increase30m > 0)

        # Two kinds of luck raise the share on familiar traffic. The bundle's limit p covers that of its
        # calibration set, and three standard errors, sqrt(p(1 - p)/n), that of the n inputs in the window.
        - record: caveat:ood_share:threshold30m
          expr: |
            max by (model, version) (caveat_ood_rate_limit)
              + 3 * sqrt(
                max by (model, version) (caveat_ood_rate_limit * (1 - caveat_ood_rate_limit))
                  / (caveat:predictions:increase30m >= 100)
              )

        - alert: CaveatDrift
          expr: caveat:ood_share:ratio30m > caveat:ood_share:threshold30m
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: '{{ $value | humanizePercentage }} of the inputs to "{{ $labels.model }}" are unfamiliar'
            runbook: docs/reference/monitoring.md#caveatdrift

        - alert: CaveatPromiseBroken
          # One alert for each broken label or segment, or else one for the promise as a whole.
          expr: >-
            max by (model, promise, label, segment) (caveat_promise_part_broken) == 1
            or on (model, promise) max by (model, promise) (caveat_promise_broken) == 1
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: >-
              The audited truths of "{{ $labels.model }}" contradict its {{ $labels.promise }}
              promise{{ with $labels.label }} for the label "{{ . }}"{{ end }}{{ with $labels.segment }} in the segment "{{ . }}"{{ end }}
            runbook: docs/reference/monitoring.md#caveatpromisebroken

        - alert: CaveatCandidateHeld
          expr: max by (model) (caveat_held_candidates) > 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: 'A new version of "{{ $labels.model }}" is held, and waits for a decision'
            runbook: docs/reference/monitoring.md#caveatcandidateheld
