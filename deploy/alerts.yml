# Prometheus alert rules. docs/dashboard.md describes the metrics, and docs/runbook.md says what
# to do for each alert. SoftsensorDown expects the scrape job to be named `softsensor`.
# Suit the waiting times, and the three days of SoftsensorLabsStopped, to your plant.
groups:
  - name: softsensor-process
    rules:
      - alert: SoftsensorDown
        expr: up{job="softsensor"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: "The process has ended or cannot be reached, so assume that nothing is predicted."
          runbook: docs/runbook.md#softsensordown

      - alert: SoftsensorLoopStuck
        expr: softsensor_loop_stuck == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "The main loop of {{ $labels.instance }} is stuck"
          description: "The process is alive but publishes nothing. A disk that hangs is the usual cause."
          runbook: docs/runbook.md#softsensorloopstuck

      - alert: SoftsensorStoreFailing
        expr: softsensor_store_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its state"
          description: "Predictions go on, but labs and commands are refused. /healthz gives the reason."
          runbook: docs/runbook.md#softsensorstorefailing

      - alert: SoftsensorDiskLow
        expr: softsensor_store_free_bytes < 1e9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The state disk of {{ $labels.instance }} has under 1 GB free"
          description: "When it is full, labs and commands will be refused."
          runbook: docs/runbook.md#softsensordisklow

      - alert: SoftsensorRestarting
        expr: changes(softsensor_start_time_seconds[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting"
          description: "It has restarted three times or more in 30 minutes."
          runbook: docs/runbook.md#softsensorrestarting

      - alert: SoftsensorMessagesRefused
        expr: increase(softsensor_refusals_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing {{ $labels.what }}"
          description: "A client sends what the runtime cannot accept. The log gives the reason."
          runbook: docs/runbook.md#softsensormessagesrefused

      - alert: SoftsensorFramesLost
        expr: increase(softsensor_frames_missed_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Frames are lost on the way to {{ $labels.instance }}"
          description: "The frames' sequence numbers keep skipping."
          runbook: docs/runbook.md#softsensorframeslost

      - alert: SoftsensorBridgeProblem
        expr: softsensor_bridge_problems > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A bridge of {{ $labels.instance }} reports a problem"
          description: "Lab results may have been lost or be stuck on their way. /healthz gives the reason."
          runbook: docs/runbook.md#softsensorbridgeproblem

  - name: softsensor-sensors
    rules:
      - alert: SoftsensorFramesStopped
        expr: softsensor_frames_stopped == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.sensor }} gets no frames"
          description: "Its outputs are published as bad, with the reason no_data."
          runbook: docs/runbook.md#softsensorframesstopped

      - alert: SoftsensorPredictionFailing
        expr: softsensor_sensor_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.sensor }} fails to predict"
          description: "An internal error stops this sensor; the others go on. The log has the traceback."
          runbook: docs/runbook.md#softsensorpredictionfailing

      - alert: SoftsensorOutputBad
        expr: >-
          softsensor_output_quality == 2
          unless on (job, instance, sensor)
          (softsensor_frames_stopped == 1 or softsensor_unit_stopped == 1 or softsensor_sensor_failing == 1)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.sensor }}/{{ $labels.output }} is bad"
          description: "Frames arrive and the unit runs, but the value must not be used. The dashboard gives the reasons."
          runbook: docs/runbook.md#softsensoroutputbad

      - alert: SoftsensorOutputUncertain
        expr: >-
          softsensor_output_quality == 1
          unless on (job, instance, sensor)
          (softsensor_frames_stopped == 1 or softsensor_unit_stopped == 1 or softsensor_sensor_failing == 1)
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sensor }}/{{ $labels.output }} has been uncertain for two hours"
          description: "The dashboard gives the reasons."
          runbook: docs/runbook.md#softsensoroutputuncertain

      - alert: SoftsensorTagFaulty
        expr: >-
          max without (fault) (softsensor_tag_fault) == 1
          unless on (job, instance, sensor)
          (softsensor_frames_stopped == 1 or softsensor_unit_stopped == 1 or softsensor_sensor_failing == 1)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.tag }} of {{ $labels.sensor }} is faulty"
          description: "Its readings have been doubted or replaced by an estimate for 30 minutes."
          runbook: docs/runbook.md#softsensortagfaulty

  - name: softsensor-models
    rules:
      - alert: SoftsensorRetrainFailing
        expr: softsensor_retrain_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The last retrain of {{ $labels.sensor }} failed"
          description: "The live model goes on serving and learning. /healthz gives the reason."
          runbook: docs/runbook.md#softsensorretrainfailing

      - alert: SoftsensorDrift
        expr: softsensor_output_drifting == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sensor }}/{{ $labels.output }} has drifted"
          description: "Its error against the lab has risen, or its weights move more than training expected."
          runbook: docs/runbook.md#softsensordrift

      - alert: SoftsensorApprovalWaiting
        expr: softsensor_output_awaiting_approval == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "A better model of {{ $labels.sensor }}/{{ $labels.output }} waits for approval"
          description: "A candidate has beaten the live model in shadow. `softsensor promote` puts it live."
          runbook: docs/runbook.md#softsensorapprovalwaiting

      - alert: SoftsensorLabsStopped
        expr: >-
          softsensor_output_lab_age_seconds > 3 * 86400
          unless on (job, instance, sensor)
          (softsensor_frames_stopped == 1 or softsensor_unit_stopped == 1 or softsensor_sensor_failing == 1)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sensor }}/{{ $labels.output }} has had no usable lab for three days"
          description: "Without labs the model cannot learn, and drift cannot be seen."
          runbook: docs/runbook.md#softsensorlabsstopped

      - alert: SoftsensorLabsRejected
        expr: increase(softsensor_lab_receipts_total{state="rejected"}[6h]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "Labs of {{ $labels.sensor }} are being rejected"
          description: "Three or more in six hours. The dashboard's lab receipts give the reasons."
          runbook: docs/runbook.md#softsensorlabsrejected
