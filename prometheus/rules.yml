# Alerts on the metrics of `monitor serve`, scraped under the job name `shaploss`. For Prometheus 2.42 and newer.
#
# severity: page     the model is being harmed; wake somebody
#           warning  the monitor cannot see, or the model has got worse; see to it by day
#           notice   something moved; nobody is told
#
# While the exporter or its database is away the metrics vanish, which must not pass for recovery. So each rule ends
# with a clause that keeps what it had `unless` everything is readable: min(shaploss_database_up or up) == 1.
#
# Links begin with the addresses in links.yml.

groups:
  - name: shaploss_incidents
    rules:
      # Open incidents that are not muted, with their diagnosis.
      #
      # During a backfill an incident that ended long ago is open for a few runs. So none is admitted while traffic
      # is waiting, or while old days are being finished; one that is already here stays.
      - record: shaploss:incident
        expr: |
          max without (job, instance) (
            (shaploss_incident_open unless on (model, incident) shaploss_incident_muted == 1)
            * on (job, instance, model, incident)
              group_left (origin, owner, kind, cause, started_on, summary, segment, confirmed, report_url)
              shaploss_incident_info
          )
          unless on (model, incident) (
            shaploss_incident_open
            and on (model) (
              shaploss_backlog_seconds > 2 * 86400
              or time() - shaploss_newest_day_timestamp_seconds > 4 * 86400
                and changes(shaploss_newest_day_timestamp_seconds[30m]) > 0
            )
            unless on (model, incident, severity) shaploss:incident
          )
          or on (model, incident) (shaploss:incident unless on () min(shaploss_database_up or up{job="shaploss"}) == 1)

      # An alert keeps the name and the labels with which it began: a change would be a new page.
      # So each rule first carries on its own ALERTS. The annotations look up the diagnosis as it is now.
      - alert: ShapLossFeatureDrift
        expr: |
          max by (model, incident, cause, origin, feature, kind) (
            ALERTS{alertname="ShapLossFeatureDrift"} and on (model, incident) shaploss:incident{severity="page"}
            or shaploss:incident{severity="page", feature!="", origin!~"label|serving|model"} unless on (model, incident) ALERTS{severity="page"}
          )
        labels:
          severity: page
        annotations:
          summary: &harm >-
            {{ with printf "shaploss:incident{model=%q, incident=%q}" $labels.model $labels.incident | query -}}
            {{ with first . -}}
            {{ if eq (label "origin" .) "model" }}A new version of {{ $labels.model }} has been worse than the old
            {{- else if eq (label "origin" .) "serving" }}The service of {{ $labels.model }} has not been serving the model's predictions
            {{- else if eq (label "origin" .) "label" }}The labels of {{ $labels.model }} have looked broken
            {{- else if not (label "feature" .) }}{{ $labels.model }} has been off{{ if not (label "segment" .) }} as a whole{{ end }}
            {{- else if eq (label "confirmed" .) "false" }}{{ label "feature" . }} is estimated to have been harming {{ $labels.model }}
            {{- else }}{{ label "feature" . }} has been harming {{ $labels.model }}
            {{- end }}{{ with label "segment" . }} where {{ . }}{{ end }} since {{ label "started_on" . }}
            {{- end }}{{ end }}
          description: &diagnosis >-
            {{ with printf "shaploss:incident{model=%q, incident=%q}" $labels.model $labels.incident | query -}}
            {{ . | first | label "summary" }}
            {{- end }}
          owner: &owner >-
            {{ with printf "shaploss:incident{model=%q, incident=%q}" $labels.model $labels.incident | query -}}
            {{ . | first | label "owner" }}
            {{- end }}
          report_url: &report >-
            {{ with printf "shaploss:incident{model=%q, incident=%q}" $labels.model $labels.incident | query -}}
            {{ . | first | label "report_url" }}
            {{- end }}
          dashboard_url: >-
            {{ with query "shaploss:links" }}{{ first . | label "grafana_url" }}{{ else }}http://localhost:3000{{ end -}}
            /d/shaploss-feature?var-model={{ urlquery $labels.model }}&var-feature={{ urlquery $labels.feature }}
          runbook_url: '{{ with query "shaploss:links" }}{{ first . | label "runbook_url" }}{{ else }}docs/runbooks.html{{ end }}#shaplossfeaturedrift'

      - alert: ShapLossModelDrift
        expr: |
          max by (model, incident, cause, origin, feature, kind) (
            ALERTS{alertname="ShapLossModelDrift"} and on (model, incident) shaploss:incident{severity="page"}
            or shaploss:incident{severity="page", feature="", origin!~"label|serving|model"} unless on (model, incident) ALERTS{severity="page"}
          )
        labels:
          severity: page
        annotations:
          summary: *harm
          description: *diagnosis
          owner: *owner
          report_url: *report
          dashboard_url: &model_dashboard >-
            {{ with query "shaploss:links" }}{{ first . | label "grafana_url" }}{{ else }}http://localhost:3000{{ end -}}
            /d/shaploss-model?var-model={{ urlquery $labels.model }}
          runbook_url: '{{ with query "shaploss:links" }}{{ first . | label "runbook_url" }}{{ else }}docs/runbooks.html{{ end }}#shaplossmodeldrift'

      - alert: ShapLossWorseVersion
        expr: |
          max by (model, incident, cause, origin, feature, kind) (
            ALERTS{alertname="ShapLossWorseVersion"} and on (model, incident) shaploss:incident{severity="page"}
            or shaploss:incident{severity="page", origin="model"} unless on (model, incident) ALERTS{severity="page"}
          )
        labels:
          severity: page
        annotations:
          summary: *harm
          description: *diagnosis
          owner: *owner
          report_url: *report
          dashboard_url: *model_dashboard
          runbook_url: '{{ with query "shaploss:links" }}{{ first . | label "runbook_url" }}{{ else }}docs/runbooks.html{{ end }}#shaplossworseversion'

      - alert: ShapLossServing
        expr: |
          max by (model, incident, cause, origin, feature, kind) (
            ALERTS{alertname="ShapLossServing"} and on (model, incident) shaploss:incident{severity="page"}
            or shaploss:incident{severity="page", origin="serving"} unless on (model, incident) ALERTS{severity="page"}
          )
        labels:
          severity: page
        annotations:
          summary: *harm
          description: *diagnosis
          owner: *owner
          report_url: *report
          dashboard_url: *model_dashboard
          runbook_url: '{{ with query "shaploss:links" }}{{ first . | label "runbook_url" }}{{ else }}docs/runbooks.html{{ end }}#shaplossserving'

      - alert: ShapLossBrokenLabels
        expr: |
          max by (model, incident, cause, origin, feature, kind) (
            ALERTS{alertname="ShapLossBrokenLabels"} and on (model, incident) shaploss:incident{severity="page"}
            or shaploss:incident{severity="page", origin="label"} unless on (model, incident) ALERTS{severity="page"}
          )
        labels:
          severity: page
        annotations:
          summary: *harm
          description: *diagnosis
          owner: *owner
          report_url: *report
          dashboard_url: *model_dashboard
          runbook_url: '{{ with query "shaploss:links" }}{{ first . | label "runbook_url" }}{{ else }}docs/runbooks.html{{ end }}#shaplossbrokenlabels'

      # It was over before any run saw it open, as after missed nights, so no page has fired for it.
      - alert: ShapLossMissedFault
        expr: |
          max by (model, incident) (shaploss_incident_missed)
          or max by (model, incident) (ALERTS{alertname="ShapLossMissedFault"})
            unless on () min(shaploss_database_up or up{job="shaploss"}) == 1
        labels:
          severity: warning
        annotations:
          summary: A fault harmed {{ $labels.model }} and ended between two runs
          description: >-
            {{ with printf "shaploss_incident_missed{model=%q, incident=%q}" $labels.model $labels.incident | query -}}
            {{ . | first | label "summary" }}
            {{- end }}
          dashboard_url: *model_dashboard
          runbook_url: '{{ with query "shaploss:links" }}{{ first . | label "runbook_url" }}{{ else }}docs/runbooks.html{{ end }}#shaplossmissedfault'

      - alert: ShapLossPerformance
        expr: |
          max by (model, incident, origin, feature, kind) (
            ALERTS{alertname="ShapLossPerformance"} and on (model, incident) shaploss:incident{severity="notice", kind="performance"}
            or on (model, incident) shaploss:incident{severity="notice", kind="performance"}
          )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.model }} has got worse, and nothing looks broken"
          description: *diagnosis
          owner: *owner
          report_url: *report
          dashboard_url: >-
            {{ with query "shaploss:links" }}{{ first . | label "grafana_url" }}{{ else }}http://localhost:3000{{ end -}}
            /d/shaploss-performance?var-model={{ urlquery $labels.model }}
          runbook_url: '{{ with query "shaploss:links" }}{{ first . | label "runbook_url" }}{{ else }}docs/runbooks.html{{ end }}#shaplossperformance'

      - alert: ShapLossNotice
        expr: |
          max by (model, incident, origin, feature, kind) (
            ALERTS{alertname="ShapLossNotice"} and on (model, incident) shaploss:incident{severity="notice", kind!="performance"}
            or on (model, incident) shaploss:incident{severity="notice", kind!="performance"}
          )
        labels:
          severity: notice
        annotations:
          summary: Something moved in {{ $labels.model }}
          description: *diagnosis
          owner: *owner
          report_url: *report
          dashboard_url: *model_dashboard
          runbook_url: '{{ with query "shaploss:links" }}{{ first . | label "runbook_url" }}{{ else }}docs/runbooks.html{{ end }}#shaplossnotice'

      - alert: ShapLossDistributionDrift
        expr: |
          max by (model) (shaploss_drift_drifted_columns > 0)
          or max by (model) (ALERTS{alertname="ShapLossDistributionDrift", alertstate="firing"})
            unless on () min(shaploss_database_up or up{job="shaploss"}) == 1
        labels:
          severity: notice
        annotations:
          summary: Evidently finds that the last week of {{ $labels.model }} differs from its reference
          dashboard_url: *model_dashboard
          runbook_url: '{{ with query "shaploss:links" }}{{ first . | label "runbook_url" }}{{ else }}docs/runbooks.html{{ end }}#shaplossdistributiondrift'

  - name: shaploss_health
    rules:
      # A model that has never succeeded has a state and no time, so it is stale too.
      - alert: ShapLossMonitorStale
        expr: |
          max by (model) (shaploss_state) unless on (model) time() - shaploss_last_success_timestamp_seconds < 36 * 3600
          or max by (model) (ALERTS{alertname="ShapLossMonitorStale", alertstate="firing"})
            unless on () min(shaploss_database_up or up{job="shaploss"}) == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The monitor has had no successful run for {{ $labels.model }} in 36 hours
          dashboard_url: *model_dashboard
          runbook_url: '{{ with query "shaploss:links" }}{{ first . | label "runbook_url" }}{{ else }}docs/runbooks.html{{ end }}#shaplossmonitorstale'

      - alert: ShapLossRunFailed
        expr: |
          max by (model) (shaploss_state{state="failed"} == 1)
          or max by (model) (ALERTS{alertname="ShapLossRunFailed", alertstate="firing"})
            unless on () min(shaploss_database_up or up{job="shaploss"}) == 1
        for: 1h # leaves time for retries
        labels:
          severity: warning
        annotations:
          summary: The monitor's last run for {{ $labels.model }} failed
          dashboard_url: *model_dashboard
          runbook_url: '{{ with query "shaploss:links" }}{{ first . | label "runbook_url" }}{{ else }}docs/runbooks.html{{ end }}#shaplossrunfailed'

      - alert: ShapLossUnwatched
        expr: |
          max by (model) (shaploss_state{state="unwatched"} == 1 unless on (model) shaploss_backlog_seconds > 2 * 86400)
          or max by (model) (ALERTS{alertname="ShapLossUnwatched", alertstate="firing"})
            unless on () min(shaploss_database_up or up{job="shaploss"}) == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Traffic of {{ $labels.model }} comes, but a fault in it could not page
          dashboard_url: *model_dashboard
          runbook_url: '{{ with query "shaploss:links" }}{{ first . | label "runbook_url" }}{{ else }}docs/runbooks.html{{ end }}#shaplossunwatched'

      - alert: ShapLossNoTraffic
        expr: |
          max by (model) (
            shaploss_state{state="no_traffic"} == 1 unless on (model) shaploss_backlog_seconds > 2 * 86400
          )
          or max by (model) (ALERTS{alertname="ShapLossNoTraffic", alertstate="firing"})
            unless on () min(shaploss_database_up or up{job="shaploss"}) == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: No traffic of {{ $labels.model }} is reaching the monitor
          dashboard_url: *model_dashboard
          runbook_url: '{{ with query "shaploss:links" }}{{ first . | label "runbook_url" }}{{ else }}docs/runbooks.html{{ end }}#shaplossnotraffic'

      - alert: ShapLossLabelsOverdue
        expr: |
          max by (model) (
            shaploss_labels_overdue_since_timestamp_seconds unless on (model) shaploss_backlog_seconds > 2 * 86400
          )
          or max by (model) (ALERTS{alertname="ShapLossLabelsOverdue", alertstate="firing"})
            unless on () min(shaploss_database_up or up{job="shaploss"}) == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Labels of {{ $labels.model }} are overdue, so only broken inputs and serving can page
          dashboard_url: *model_dashboard
          runbook_url: '{{ with query "shaploss:links" }}{{ first . | label "runbook_url" }}{{ else }}docs/runbooks.html{{ end }}#shaplosslabelsoverdue'

      - alert: ShapLossRowsSetAside
        expr: |
          max by (model) (shaploss_rows_set_aside_ratio >= 0.01 or shaploss_unreadable_dates > 0)
          or max by (model) (ALERTS{alertname="ShapLossRowsSetAside", alertstate="firing"})
            unless on () min(shaploss_database_up or up{job="shaploss"}) == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Rows of {{ $labels.model }} cannot be read, and are left out of the tests
          dashboard_url: *model_dashboard
          runbook_url: '{{ with query "shaploss:links" }}{{ first . | label "runbook_url" }}{{ else }}docs/runbooks.html{{ end }}#shaplossrowssetaside'

      - alert: ShapLossShrunkenDays
        expr: |
          max by (model) (shaploss_shrunken_dates > 0)
          or max by (model) (ALERTS{alertname="ShapLossShrunkenDays", alertstate="firing"})
            unless on () min(shaploss_database_up or up{job="shaploss"}) == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Days of {{ $labels.model }} came back with far fewer rows or labels
          dashboard_url: *model_dashboard
          runbook_url: '{{ with query "shaploss:links" }}{{ first . | label "runbook_url" }}{{ else }}docs/runbooks.html{{ end }}#shaplossshrunkendays'

      - alert: ShapLossMessagesWaiting
        expr: |
          max by (model) (shaploss_messages_waiting > 0 or shaploss_destinations_missing > 0)
          or max by (model) (ALERTS{alertname="ShapLossMessagesWaiting", alertstate="firing"})
            unless on () min(shaploss_database_up or up{job="shaploss"}) == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Messages on {{ $labels.model }} are not reaching their destination
          dashboard_url: *model_dashboard
          runbook_url: '{{ with query "shaploss:links" }}{{ first . | label "runbook_url" }}{{ else }}docs/runbooks.html{{ end }}#shaplossmessageswaiting'

      # A backlog holds new pages back, so one that lasts must be heard of.
      - alert: ShapLossBacklog
        expr: |
          max by (model) (shaploss_backlog_seconds > 2 * 86400)
          or max by (model) (ALERTS{alertname="ShapLossBacklog", alertstate="firing"})
            unless on () min(shaploss_database_up or up{job="shaploss"}) == 1
        for: 12h
        labels:
          severity: warning
        annotations:
          summary: The monitor has been days behind the traffic of {{ $labels.model }} for 12 hours, and holds pages back
          dashboard_url: *model_dashboard
          runbook_url: '{{ with query "shaploss:links" }}{{ first . | label "runbook_url" }}{{ else }}docs/runbooks.html{{ end }}#shaplossbacklog'

      - alert: ShapLossExporterDown
        expr: up{job="shaploss"} == 0 or absent(up{job="shaploss"})
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Prometheus cannot scrape `monitor serve`, so no new incident can page
          dashboard_url: &fleet_dashboard '{{ with query "shaploss:links" }}{{ first . | label "grafana_url" }}{{ else }}http://localhost:3000{{ end }}/d/shaploss-fleet'
          runbook_url: '{{ with query "shaploss:links" }}{{ first . | label "runbook_url" }}{{ else }}docs/runbooks.html{{ end }}#shaplossexporterdown'

      - alert: ShapLossDatabaseDown
        expr: |
          shaploss_database_up == 0
          or max without (alertname, alertstate, severity) (ALERTS{alertname="ShapLossDatabaseDown", alertstate="firing"})
            and on (job, instance) up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "`monitor serve` cannot read the monitor's database, so no new incident can page"
          dashboard_url: *fleet_dashboard
          runbook_url: '{{ with query "shaploss:links" }}{{ first . | label "runbook_url" }}{{ else }}docs/runbooks.html{{ end }}#shaplossdatabasedown'
