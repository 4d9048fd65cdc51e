# promtool test rules prometheus/rules_test.yml
#
# The clock starts at zero, so days in the past are negative: -86400 is yesterday.

rule_files: [rules.yml]
evaluation_interval: 1m
group_eval_order: [shaploss_incidents, shaploss_health]

tests:
  - name: a page names model, feature and onset, and resolves with its incident
    interval: 1m
    input_series:
      - &exporter_up {series: 'up{job="shaploss", instance="a"}', values: 1x900}
      - &database_up {series: 'shaploss_database_up{job="shaploss", instance="a"}', values: 1x900}
      - series: &swap_open 'shaploss_incident_open{job="shaploss", instance="a", model="hospital", incident="1", feature="room_6", severity="page"}'
        values: _x5 1x9 stale
      - series: &swap_info 'shaploss_incident_info{job="shaploss", instance="a", model="hospital", incident="1", origin="input", owner="the owner of the input data", kind="swap", started_on="2022-05-24", summary="room_6 and room_13 look swapped"}'
        values: _x5 1x9 stale
    alert_rule_test:
      - {eval_time: 4m, alertname: ShapLossFeatureDrift}
      - eval_time: 5m
        alertname: ShapLossFeatureDrift
        exp_alerts: &swap_page
          - exp_labels: {severity: page, model: hospital, incident: "1", feature: room_6, origin: input, kind: swap}
            exp_annotations: &swap_annotations
              summary: room_6 has been harming hospital since 2022-05-24
              description: room_6 and room_13 look swapped
              owner: the owner of the input data
              report_url: ""
              dashboard_url: http://localhost:3000/d/shaploss-feature?var-model=hospital&var-feature=room_6
              runbook_url: docs/runbooks.html#shaplossfeaturedrift
      - {eval_time: 5m, alertname: ShapLossModelDrift}
      - {eval_time: 5m, alertname: ShapLossNotice}
      - {eval_time: 15m, alertname: ShapLossFeatureDrift}

  - name: a refined diagnosis is the same alert
    interval: 1m
    input_series:
      - *exporter_up
      - *database_up
      - {series: *swap_open, values: 1x20}
      - series: 'shaploss_incident_info{job="shaploss", instance="a", model="hospital", incident="1", origin="world", owner="the model''s owner", kind="shift", started_on="2022-05-20", summary="room_6 shifted"}'
        values: 1x9 stale
      - {series: *swap_info, values: _x10 1x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: ShapLossFeatureDrift
        exp_alerts:
          - exp_labels: {severity: page, model: hospital, incident: "1", feature: room_6, origin: world, kind: shift}
            exp_annotations: *swap_annotations
    promql_expr_test:
      - expr: count_over_time(ALERTS{severity="page", alertstate="firing"}[20m30s])
        eval_time: 20m
        exp_samples:
          - labels: '{alertname="ShapLossFeatureDrift", alertstate="firing", severity="page", model="hospital", incident="1", origin="world", feature="room_6", kind="shift"}'
            value: 21

  - name: a page of the whole model that is traced to a feature is the same alert
    interval: 1m
    input_series:
      - *exporter_up
      - *database_up
      - {series: 'shaploss_incident_open{job="shaploss", instance="a", model="hospital", incident="1", severity="page"}', values: 1x9 stale}
      - series: 'shaploss_incident_info{job="shaploss", instance="a", model="hospital", incident="1", origin="world", owner="the model''s owner", kind="model_wide", started_on="2022-05-20", summary="Off"}'
        values: 1x9 stale
      - {series: *swap_open, values: _x10 1x10}
      - {series: *swap_info, values: _x10 1x10}
    alert_rule_test:
      - {eval_time: 15m, alertname: ShapLossFeatureDrift}
      - eval_time: 15m
        alertname: ShapLossModelDrift
        exp_alerts:
          - exp_labels: {severity: page, model: hospital, incident: "1", origin: world, kind: model_wide}
            exp_annotations:
              summary: room_6 has been harming hospital since 2022-05-24
              description: room_6 and room_13 look swapped
              owner: the owner of the input data
              report_url: ""
              dashboard_url: http://localhost:3000/d/shaploss-model?var-model=hospital
              runbook_url: docs/runbooks.html#shaplossmodeldrift

  - name: a page without labels says that it is an estimate, names its segment, and links its report
    interval: 1m
    input_series:
      - {series: 'shaploss_incident_open{model="hospital", incident="1", feature="age", severity="page"}', values: 1x1}
      - series: 'shaploss_incident_info{model="hospital", incident="1", origin="input", owner="the owner of the input data", kind="scrambled", started_on="2022-05-24", summary="age is scrambled", confirmed="false", segment="site is south", report_url="https://example.com/1.html"}'
        values: 1x1
    alert_rule_test:
      - eval_time: 1m
        alertname: ShapLossFeatureDrift
        exp_alerts:
          - exp_labels: {severity: page, model: hospital, incident: "1", feature: age, origin: input, kind: scrambled}
            exp_annotations:
              summary: age is estimated to have been harming hospital where site is south since 2022-05-24
              description: age is scrambled
              owner: the owner of the input data
              report_url: https://example.com/1.html
              dashboard_url: http://localhost:3000/d/shaploss-feature?var-model=hospital&var-feature=age
              runbook_url: docs/runbooks.html#shaplossfeaturedrift

  - name: a worse version pages and an ageing model warns, each under its own name alone
    interval: 1m
    input_series:
      - *exporter_up
      - *database_up
      - {series: 'shaploss_incident_open{model="hospital", incident="4", severity="page"}', values: 1x2 stale}
      - series: 'shaploss_incident_info{model="hospital", incident="4", origin="model", owner="whoever released the version", kind="worse_version", started_on="2022-06-01", summary="v8 is worse than v7"}'
        values: 1x2 stale
      - {series: 'shaploss_incident_open{model="hospital", incident="5", severity="notice"}', values: 1x2 stale}
      - series: 'shaploss_incident_info{model="hospital", incident="5", origin="world", owner="the model''s owner", kind="performance", started_on="2022-04-01", summary="The loss is up 30%"}'
        values: 1x2 stale
    alert_rule_test:
      - eval_time: 2m
        alertname: ShapLossWorseVersion
        exp_alerts:
          - exp_labels: {severity: page, model: hospital, incident: "4", origin: model, kind: worse_version}
            exp_annotations:
              summary: A new version of hospital has been worse than the old since 2022-06-01
              description: v8 is worse than v7
              owner: whoever released the version
              report_url: ""
              dashboard_url: http://localhost:3000/d/shaploss-model?var-model=hospital
              runbook_url: docs/runbooks.html#shaplossworseversion
      - eval_time: 2m
        alertname: ShapLossPerformance
        exp_alerts:
          - exp_labels: {severity: warning, model: hospital, incident: "5", origin: world, kind: performance}
            exp_annotations:
              summary: hospital has got worse, and nothing looks broken
              description: The loss is up 30%
              owner: the model's owner
              report_url: ""
              dashboard_url: http://localhost:3000/d/shaploss-performance?var-model=hospital
              runbook_url: docs/runbooks.html#shaplossperformance
      - {eval_time: 2m, alertname: ShapLossModelDrift}
      - {eval_time: 2m, alertname: ShapLossNotice}
      - {eval_time: 3m, alertname: ShapLossWorseVersion}
      - {eval_time: 3m, alertname: ShapLossPerformance}

  - name: broken labels and a faulty service page under their own names, and blame no feature
    interval: 1m
    input_series:
      - *exporter_up
      - *database_up
      - {series: 'shaploss_incident_open{model="hospital", incident="6", severity="page"}', values: 1x2 stale}
      - series: 'shaploss_incident_info{model="hospital", incident="6", origin="label", owner="the owner of the labels", kind="units", started_on="2022-06-01", summary="The labels are in other units"}'
        values: 1x2 stale
      - {series: 'shaploss_incident_open{model="hospital", incident="7", feature="age", severity="page"}', values: 1x2 stale}
      - series: 'shaploss_incident_info{model="hospital", incident="7", origin="serving", owner="the owner of the prediction service", kind="prediction_mismatch", started_on="2022-06-02", summary="The service misreads age", confirmed="false"}'
        values: 1x2 stale
      - {series: 'shaploss_incident_open{model="hospital", incident="8", feature="bmi", severity="page"}', values: 1x2 stale}
      - series: 'shaploss_incident_info{model="hospital", incident="8", origin="model", kind="worse_version", started_on="2022-06-03", summary="v8 is worse than v7"}'
        values: 1x2 stale
    alert_rule_test:
      - eval_time: 2m
        alertname: ShapLossBrokenLabels
        exp_alerts:
          - exp_labels: {severity: page, model: hospital, incident: "6", origin: label, kind: units}
            exp_annotations:
              summary: The labels of hospital have looked broken since 2022-06-01
              description: The labels are in other units
              owner: the owner of the labels
              report_url: ""
              dashboard_url: http://localhost:3000/d/shaploss-model?var-model=hospital
              runbook_url: docs/runbooks.html#shaplossbrokenlabels
      - eval_time: 2m
        alertname: ShapLossServing
        exp_alerts:
          - exp_labels: {severity: page, model: hospital, incident: "7", feature: age, origin: serving, kind: prediction_mismatch}
            exp_annotations:
              summary: The service of hospital has not been serving the model's predictions since 2022-06-02
              description: The service misreads age
              owner: the owner of the prediction service
              report_url: ""
              dashboard_url: http://localhost:3000/d/shaploss-model?var-model=hospital
              runbook_url: docs/runbooks.html#shaplossserving
      - {eval_time: 2m, alertname: ShapLossFeatureDrift}
      - {eval_time: 2m, alertname: ShapLossModelDrift}
      - {eval_time: 3m, alertname: ShapLossBrokenLabels}
      - {eval_time: 3m, alertname: ShapLossServing}

  - name: a page whose origin is found later is the same alert, and says who should act now
    interval: 1m
    input_series:
      - *exporter_up
      - *database_up
      - {series: 'shaploss_incident_open{model="hospital", incident="6", severity="page"}', values: 1x20}
      - series: 'shaploss_incident_info{model="hospital", incident="6", origin="world", kind="model_wide", started_on="2022-06-01", summary="Off"}'
        values: 1x9 stale
      - series: 'shaploss_incident_info{model="hospital", incident="6", origin="label", owner="the owner of the labels", kind="units", started_on="2022-06-01", summary="The labels are in other units"}'
        values: _x10 1x10
    alert_rule_test:
      - {eval_time: 15m, alertname: ShapLossBrokenLabels}
      - eval_time: 15m
        alertname: ShapLossModelDrift
        exp_alerts:
          - exp_labels: {severity: page, model: hospital, incident: "6", origin: world, kind: model_wide}
            exp_annotations:
              summary: The labels of hospital have looked broken since 2022-06-01
              description: The labels are in other units
              owner: the owner of the labels
              report_url: ""
              dashboard_url: http://localhost:3000/d/shaploss-model?var-model=hospital
              runbook_url: docs/runbooks.html#shaplossmodeldrift

  - name: names stay text, and links begin with the configured addresses
    interval: 1m
    input_series:
      - series: 'shaploss:links{grafana_url="https://grafana.example.com", runbook_url="https://wiki.example.com/runbooks"}'
        values: 1x1
      - series: 'shaploss_incident_open{model="a\"b\\", incident="1", feature="Größe & 50% {{x}}", severity="page"}'
        values: 1x1
      - series: 'shaploss_incident_info{model="a\"b\\", incident="1", origin="input", owner="the owner of the input data", kind="units", started_on="2022-05-24", summary="<b>{{x}}</b>"}'
        values: 1x1
    alert_rule_test:
      - eval_time: 1m
        alertname: ShapLossFeatureDrift
        exp_alerts:
          - exp_labels: {severity: page, model: 'a"b\', incident: "1", feature: "Größe & 50% {{x}}", origin: input, kind: units}
            exp_annotations:
              summary: Größe & 50% {{x}} has been harming a"b\ since 2022-05-24
              description: <b>{{x}}</b>
              owner: the owner of the input data
              report_url: ""
              dashboard_url: https://grafana.example.com/d/shaploss-feature?var-model=a%22b%5C&var-feature=Gr%C3%B6%C3%9Fe+%26+50%25+%7B%7Bx%7D%7D
              runbook_url: https://wiki.example.com/runbooks#shaplossfeaturedrift

  - name: a mute silences the page until it expires
    interval: 1m
    input_series:
      - *exporter_up
      - *database_up
      - {series: *swap_open, values: 1x30}
      - {series: *swap_info, values: 1x30}
      - series: 'shaploss_incident_muted{job="shaploss", instance="a", model="hospital", incident="1"}'
        values: 0x9 1x9 0x9
    alert_rule_test:
      - {eval_time: 9m, alertname: ShapLossFeatureDrift, exp_alerts: *swap_page}
      - {eval_time: 10m, alertname: ShapLossFeatureDrift}
      - {eval_time: 20m, alertname: ShapLossFeatureDrift, exp_alerts: *swap_page}

  - name: two exporters make one page
    interval: 1m
    input_series:
      - {series: *swap_open, values: 1x1}
      - {series: *swap_info, values: 1x1}
      - series: 'shaploss_incident_open{job="shaploss", instance="b", model="hospital", incident="1", feature="room_6", severity="page"}'
        values: 1x1
      - series: 'shaploss_incident_info{job="shaploss", instance="b", model="hospital", incident="1", origin="input", owner="the owner of the input data", kind="swap", started_on="2022-05-24", summary="room_6 and room_13 look swapped"}'
        values: 1x1
    alert_rule_test:
      - {eval_time: 1m, alertname: ShapLossFeatureDrift, exp_alerts: *swap_page}

  - name: an incident without a feature is model-wide, and a notice is no page
    interval: 1m
    input_series:
      - {series: 'shaploss_incident_open{model="hospital", incident="2", severity="page"}', values: 1x1}
      - series: 'shaploss_incident_info{model="hospital", incident="2", origin="world", owner="the model''s owner", kind="model_wide", started_on="2022-06-01", summary="All cases run long"}'
        values: 1x1
      - {series: 'shaploss_incident_open{model="hospital", incident="3", feature="age", severity="notice"}', values: 1x1}
      - series: 'shaploss_incident_info{model="hospital", incident="3", origin="input", owner="the owner of the input data", kind="input_shift", started_on="2022-06-02", summary="Patients are older"}'
        values: 1x1
      - {series: 'shaploss_drift_drifted_columns{model="hospital", subject="input"}', values: 2x1}
      - {series: 'shaploss_drift_drifted_columns{model="flights", subject="input"}', values: 0x1}
    alert_rule_test:
      - {eval_time: 1m, alertname: ShapLossFeatureDrift}
      - eval_time: 1m
        alertname: ShapLossModelDrift
        exp_alerts:
          - exp_labels: {severity: page, model: hospital, incident: "2", origin: world, kind: model_wide}
            exp_annotations:
              summary: hospital has been off as a whole since 2022-06-01
              description: All cases run long
              owner: the model's owner
              report_url: ""
              dashboard_url: &model_dashboard http://localhost:3000/d/shaploss-model?var-model=hospital
              runbook_url: docs/runbooks.html#shaplossmodeldrift
      - eval_time: 1m
        alertname: ShapLossNotice
        exp_alerts:
          - exp_labels: {severity: notice, model: hospital, incident: "3", feature: age, origin: input, kind: input_shift}
            exp_annotations:
              summary: Something moved in hospital
              description: Patients are older
              owner: the owner of the input data
              report_url: ""
              dashboard_url: *model_dashboard
              runbook_url: docs/runbooks.html#shaplossnotice
      - eval_time: 1m
        alertname: ShapLossDistributionDrift
        exp_alerts:
          - exp_labels: {severity: notice, model: hospital}
            exp_annotations:
              summary: Evidently finds that the last week of hospital differs from its reference
              dashboard_url: *model_dashboard
              runbook_url: docs/runbooks.html#shaplossdistributiondrift

  - name: a backfill that pauses inside an old incident pages nobody, and is reported if it stays there
    interval: 1m
    input_series:
      - *exporter_up
      - *database_up
      - {series: *swap_open, values: 1x900}
      - {series: *swap_info, values: 1x900}
      - {series: &backlog 'shaploss_backlog_seconds{model="hospital"}', values: 8640000x900}
      - {series: &no_traffic 'shaploss_state{model="hospital", state="no_traffic"}', values: 1x900}
      - {series: &overdue 'shaploss_labels_overdue_since_timestamp_seconds{model="hospital"}', values: -8640000x900}
    alert_rule_test:
      - {eval_time: 11h, alertname: ShapLossNoTraffic}
      - {eval_time: 11h, alertname: ShapLossLabelsOverdue}
      - {eval_time: 11h, alertname: ShapLossBacklog}
      - eval_time: 12h
        alertname: ShapLossBacklog
        exp_alerts:
          - exp_labels: {severity: warning, model: hospital}
            exp_annotations:
              summary: The monitor has been days behind the traffic of hospital for 12 hours, and holds pages back
              dashboard_url: *model_dashboard
              runbook_url: docs/runbooks.html#shaplossbacklog
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{severity="page"}[13h])', eval_time: 12h}

  - name: a backfill that also loads its traffic day by day pages nobody
    interval: 1m
    input_series:
      - *exporter_up
      - *database_up
      - {series: *backlog, values: 0x60}
      - {series: &newest_day 'shaploss_newest_day_timestamp_seconds{model="hospital"}', values: -8640000+86400x60}
      - {series: *swap_open, values: _x5 1x20 stale}
      - {series: *swap_info, values: _x5 1x20 stale}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{severity="page"}[2h])', eval_time: 1h}

  - name: an incident that is still open when a backfill ends pages, however old the traffic
    interval: 1m
    input_series:
      - *exporter_up
      - *database_up
      - {series: *backlog, values: 864000-86400x10 0x60}
      - {series: *newest_day, values: -8640000+86400x10 -7776000x60}
      - {series: *swap_open, values: 1x70}
      - {series: *swap_info, values: 1x70}
    alert_rule_test:
      - {eval_time: 30m, alertname: ShapLossFeatureDrift}
      - {eval_time: 42m, alertname: ShapLossFeatureDrift, exp_alerts: *swap_page}

  - name: a nightly run pages at once, and a later backlog does not resolve the page
    interval: 1m
    input_series:
      - *exporter_up
      - *database_up
      - {series: *newest_day, values: -172800x4 -86400x30}
      - {series: *backlog, values: 0x9 864000x20}
      - {series: *swap_open, values: _x5 1x30}
      - {series: *swap_info, values: _x5 1x30}
    alert_rule_test:
      - {eval_time: 5m, alertname: ShapLossFeatureDrift, exp_alerts: *swap_page}
      - {eval_time: 30m, alertname: ShapLossFeatureDrift, exp_alerts: *swap_page}

  - name: healthy, warming up and waiting for labels that are not due are all silent
    interval: 1m
    input_series:
      - *exporter_up
      - *database_up
      - {series: 'shaploss_state{model="hospital", state="ok"}', values: 1x900}
      - {series: *no_traffic, values: 0x900}
      - {series: &failed 'shaploss_state{model="hospital", state="failed"}', values: 0x60 1x30 0x810} # a retry mends it
      - {series: &last_success 'shaploss_last_success_timestamp_seconds{model="hospital"}', values: -64800x900}
      - {series: *backlog, values: 86400x900}
      - {series: 'shaploss_drift_drifted_columns{model="hospital", subject="input"}', values: 0x900}
      - {series: 'shaploss_state{model="new", state="warming_up"}', values: 1x900}
      - {series: 'shaploss_last_success_timestamp_seconds{model="new"}', values: 0x900}
      - {series: 'shaploss_state{model="loans", state="waiting_for_labels"}', values: 1x900}
      - {series: 'shaploss_last_success_timestamp_seconds{model="loans"}', values: 0x900}
    alert_rule_test:
      - {eval_time: 15h, alertname: ShapLossMonitorStale}
      - {eval_time: 90m, alertname: ShapLossRunFailed}
      - {eval_time: 15h, alertname: ShapLossNoTraffic}
      - {eval_time: 15h, alertname: ShapLossLabelsOverdue}
      - {eval_time: 15h, alertname: ShapLossBacklog}
      - {eval_time: 15h, alertname: ShapLossDistributionDrift}
      - {eval_time: 15h, alertname: ShapLossExporterDown}
      - {eval_time: 15h, alertname: ShapLossDatabaseDown}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[16h])', eval_time: 15h}

  - name: a job that stopped is stale, whatever its last state
    interval: 1m
    input_series:
      - {series: 'shaploss_state{model="hospital", state="ok"}', values: 1x200}
      - {series: *last_success, values: -126000x200} # 35 hours ago
    alert_rule_test:
      - {eval_time: 119m, alertname: ShapLossMonitorStale}
      - eval_time: 2h
        alertname: ShapLossMonitorStale
        exp_alerts: &stale
          - exp_labels: {severity: warning, model: hospital}
            exp_annotations:
              summary: The monitor has had no successful run for hospital in 36 hours
              dashboard_url: *model_dashboard
              runbook_url: docs/runbooks.html#shaplossmonitorstale

  - name: a model that has never run is stale
    interval: 1m
    input_series:
      - {series: 'shaploss_state{model="hospital", state="never_run"}', values: 1x60}
    alert_rule_test:
      - {eval_time: 1h, alertname: ShapLossMonitorStale, exp_alerts: *stale}

  - name: failed runs, no traffic and overdue labels are warnings, until they end
    interval: 1m
    input_series:
      - *exporter_up
      - *database_up
      - {series: *failed, values: 1x69 0x9}
      - {series: *no_traffic, values: 1x69 0x9}
      - {series: *overdue, values: -864000x69 stale}
    alert_rule_test:
      - eval_time: 1h
        alertname: ShapLossRunFailed
        exp_alerts:
          - exp_labels: {severity: warning, model: hospital}
            exp_annotations:
              summary: The monitor's last run for hospital failed
              dashboard_url: *model_dashboard
              runbook_url: docs/runbooks.html#shaplossrunfailed
      - eval_time: 1h
        alertname: ShapLossNoTraffic
        exp_alerts:
          - exp_labels: {severity: warning, model: hospital}
            exp_annotations:
              summary: No traffic of hospital is reaching the monitor
              dashboard_url: *model_dashboard
              runbook_url: docs/runbooks.html#shaplossnotraffic
      - eval_time: 1h
        alertname: ShapLossLabelsOverdue
        exp_alerts:
          - exp_labels: {severity: warning, model: hospital}
            exp_annotations:
              summary: Labels of hospital are overdue, so only broken inputs and serving can page
              dashboard_url: *model_dashboard
              runbook_url: docs/runbooks.html#shaplosslabelsoverdue
      - {eval_time: 70m, alertname: ShapLossRunFailed}
      - {eval_time: 70m, alertname: ShapLossNoTraffic}
      - {eval_time: 70m, alertname: ShapLossLabelsOverdue}

  - name: a fault between two runs and a URL that has vanished are warnings
    interval: 1m
    input_series:
      - *exporter_up
      - *database_up
      - {series: 'shaploss_incident_missed{model="hospital", incident="4", summary="age was null"}', values: 1x9 stale}
      - {series: 'shaploss_messages_waiting{model="hospital"}', values: 0x69}
      - {series: 'shaploss_destinations_missing{model="hospital"}', values: 1x69}
    alert_rule_test:
      - eval_time: 1m
        alertname: ShapLossMissedFault
        exp_alerts:
          - exp_labels: {severity: warning, model: hospital, incident: "4"}
            exp_annotations:
              summary: A fault harmed hospital and ended between two runs
              description: age was null
              dashboard_url: *model_dashboard
              runbook_url: docs/runbooks.html#shaplossmissedfault
      - {eval_time: 11m, alertname: ShapLossMissedFault}
      - eval_time: 1h
        alertname: ShapLossMessagesWaiting
        exp_alerts:
          - exp_labels: {severity: warning, model: hospital}
            exp_annotations:
              summary: Messages on hospital are not reaching their destination
              dashboard_url: *model_dashboard
              runbook_url: docs/runbooks.html#shaplossmessageswaiting

  - name: an unwatched model, unreadable rows, shrunken days and stuck messages are warnings, until they end
    interval: 1m
    input_series:
      - *exporter_up
      - *database_up
      - {series: 'shaploss_state{model="hospital", state="unwatched"}', values: 1x69 0x9}
      - {series: 'shaploss_rows_set_aside_ratio{model="hospital"}', values: 0.02x69 0x9}
      - {series: 'shaploss_rows_set_aside_ratio{model="one bad cell"}', values: 0.0001x79}
      - {series: 'shaploss_shrunken_dates{model="hospital"}', values: 3x69 0x9}
      - {series: 'shaploss_messages_waiting{model="hospital"}', values: 1x69 0x9}
    alert_rule_test:
      - eval_time: 1h
        alertname: ShapLossUnwatched
        exp_alerts:
          - exp_labels: {severity: warning, model: hospital}
            exp_annotations:
              summary: Traffic of hospital comes, but a fault in it could not page
              dashboard_url: *model_dashboard
              runbook_url: docs/runbooks.html#shaplossunwatched
      - {eval_time: 70m, alertname: ShapLossUnwatched}
      - eval_time: 1h
        alertname: ShapLossRowsSetAside
        exp_alerts:
          - exp_labels: {severity: warning, model: hospital}
            exp_annotations:
              summary: Rows of hospital cannot be read, and are left out of the tests
              dashboard_url: *model_dashboard
              runbook_url: docs/runbooks.html#shaplossrowssetaside
      - {eval_time: 70m, alertname: ShapLossRowsSetAside}
      - eval_time: 1h
        alertname: ShapLossShrunkenDays
        exp_alerts:
          - exp_labels: {severity: warning, model: hospital}
            exp_annotations:
              summary: Days of hospital came back with far fewer rows or labels
              dashboard_url: *model_dashboard
              runbook_url: docs/runbooks.html#shaplossshrunkendays
      - {eval_time: 70m, alertname: ShapLossShrunkenDays}
      - eval_time: 1h
        alertname: ShapLossMessagesWaiting
        exp_alerts:
          - exp_labels: {severity: warning, model: hospital}
            exp_annotations:
              summary: Messages on hospital are not reaching their destination
              dashboard_url: *model_dashboard
              runbook_url: docs/runbooks.html#shaplossmessageswaiting
      - {eval_time: 70m, alertname: ShapLossMessagesWaiting}

  - name: a lost database, then a lost exporter, are alerts and resolve nothing
    interval: 1m
    input_series:
      # The database goes at 13 h and the exporter at 16 h. Both are back at 19 h, with nothing left to report.
      - {series: 'up{job="shaploss", instance="a"}', values: 1x959 0x179 1x9}
      - {series: 'shaploss_database_up{job="shaploss", instance="a"}', values: 1x779 0x179 stale _x179 1x9}
      - {series: *swap_open, values: 1x779 stale}
      - {series: *swap_info, values: 1x779 stale}
      - {series: *failed, values: 1x779 stale}
      - {series: *no_traffic, values: 1x779 stale}
      - {series: *overdue, values: -864000x779 stale}
      - {series: 'shaploss_backlog_seconds{model="flights"}', values: 864000x779 stale}
      - {series: 'shaploss_drift_drifted_columns{model="hospital", subject="input"}', values: 1x779 stale}
    alert_rule_test:
      - {eval_time: 784m, alertname: ShapLossDatabaseDown}
      - eval_time: 785m
        alertname: ShapLossDatabaseDown
        exp_alerts: &database_down
          - exp_labels: {severity: warning, job: shaploss, instance: a}
            exp_annotations:
              summary: "`monitor serve` cannot read the monitor's database, so no new incident can page"
              dashboard_url: http://localhost:3000/d/shaploss-fleet
              runbook_url: docs/runbooks.html#shaplossdatabasedown
      - {eval_time: 15h, alertname: ShapLossExporterDown}
      - {eval_time: 15h, alertname: ShapLossFeatureDrift, exp_alerts: *swap_page}
      - {eval_time: 18h, alertname: ShapLossFeatureDrift, exp_alerts: *swap_page}
      - {eval_time: 18h, alertname: ShapLossDatabaseDown, exp_alerts: *database_down}
      - eval_time: 18h
        alertname: ShapLossExporterDown
        exp_alerts:
          - exp_labels: {severity: warning, job: shaploss, instance: a}
            exp_annotations: &exporter_down
              summary: Prometheus cannot scrape `monitor serve`, so no new incident can page
              dashboard_url: http://localhost:3000/d/shaploss-fleet
              runbook_url: docs/runbooks.html#shaplossexporterdown
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", model!=""})
        eval_time: 18h
        exp_samples:
          - {labels: '{alertname="ShapLossFeatureDrift"}', value: 1}
          - {labels: '{alertname="ShapLossDistributionDrift"}', value: 1}
          - {labels: '{alertname="ShapLossMonitorStale"}', value: 1}
          - {labels: '{alertname="ShapLossRunFailed"}', value: 1}
          - {labels: '{alertname="ShapLossNoTraffic"}', value: 1}
          - {labels: '{alertname="ShapLossLabelsOverdue"}', value: 1}
          - {labels: '{alertname="ShapLossBacklog"}', value: 1}
      - {expr: ALERTS, eval_time: 19h}

  - name: an exporter that Prometheus was never told of is down
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x5}
    alert_rule_test:
      - eval_time: 5m
        alertname: ShapLossExporterDown
        exp_alerts:
          - exp_labels: {severity: warning, job: shaploss}
            exp_annotations: *exporter_down
