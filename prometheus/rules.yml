# Alerts on the metrics of `monitor serve`, scraped under the job name `shaploss`. For Prometheus 2.42 and newer.
#
# severity: page     the model is being harmed; wake somebody
#           warning  the monitor cannot see; mend it by day
#           notice   something moved; nobody is told
#
# While the exporter or its database is away the metrics vanish, which must not pass for recovery. So each rule ends
# with a clause that keeps what it had `unless` everything is readable: min(shaploss_database_up or up) == 1.
#
# Links begin with the external labels grafana_url and runbook_url (see prometheus.yml).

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
            * on (job, instance, model, incident) group_left (kind, started_on, summary) shaploss_incident_info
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

      # The diagnosis is looked up for the annotations. As labels, each refinement of it would be a new page.
      - alert: ShapLossFeatureDrift
        expr: max by (model, incident, feature) (shaploss:incident{severity="page", feature!=""})
        labels:
          severity: page
        annotations:
          summary: >-
            {{ with printf "shaploss:incident{model=%q, incident=%q}" $labels.model $labels.incident | query -}}
            {{ $labels.feature }} has been harming {{ $labels.model }} since {{ . | first | label "started_on" }}
            {{- end }}
          description: &diagnosis >-
            {{ with printf "shaploss:incident{model=%q, incident=%q}" $labels.model $labels.incident | query -}}
            {{ . | first | label "summary" }}
            {{- end }}
          dashboard_url: >-
            {{ or $externalLabels.grafana_url "http://localhost:3000" -}}
            /d/shaploss-feature?var-model={{ urlquery $labels.model }}&var-feature={{ urlquery $labels.feature }}
          runbook_url: '{{ or $externalLabels.runbook_url "docs/runbooks.md" }}#shaplossfeaturedrift'

      - alert: ShapLossModelDrift
        expr: max by (model, incident) (shaploss:incident{severity="page", feature=""})
        labels:
          severity: page
        annotations:
          summary: >-
            {{ with printf "shaploss:incident{model=%q, incident=%q}" $labels.model $labels.incident | query -}}
            {{ $labels.model }} has been off as a whole since {{ . | first | label "started_on" }}
            {{- end }}
          description: *diagnosis
          dashboard_url: &model_dashboard >-
            {{ or $externalLabels.grafana_url "http://localhost:3000" -}}
            /d/shaploss-model?var-model={{ urlquery $labels.model }}
          runbook_url: '{{ or $externalLabels.runbook_url "docs/runbooks.md" }}#shaplossmodeldrift'

      - alert: ShapLossNotice
        expr: max by (model, incident, feature) (shaploss:incident{severity="notice"})
        labels:
          severity: notice
        annotations:
          summary: Something moved in {{ $labels.model }}
          description: *diagnosis
          dashboard_url: *model_dashboard
          runbook_url: '{{ or $externalLabels.runbook_url "docs/runbooks.md" }}#shaplossnotice'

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
          runbook_url: '{{ or $externalLabels.runbook_url "docs/runbooks.md" }}#shaplossdistributiondrift'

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
          runbook_url: '{{ or $externalLabels.runbook_url "docs/runbooks.md" }}#shaplossmonitorstale'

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
          runbook_url: '{{ or $externalLabels.runbook_url "docs/runbooks.md" }}#shaplossrunfailed'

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
          runbook_url: '{{ or $externalLabels.runbook_url "docs/runbooks.md" }}#shaplossnotraffic'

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
          summary: Labels of {{ $labels.model }} are overdue, so harm to it cannot be seen
          dashboard_url: *model_dashboard
          runbook_url: '{{ or $externalLabels.runbook_url "docs/runbooks.md" }}#shaplosslabelsoverdue'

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
          runbook_url: '{{ or $externalLabels.runbook_url "docs/runbooks.md" }}#shaplossbacklog'

      - alert: ShapLossExporterDown
        expr: up{job="shaploss"} == 0 or absent(up{job="shaploss"})
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Prometheus cannot scrape `monitor serve`, so no new incident can page
          dashboard_url: &fleet_dashboard '{{ or $externalLabels.grafana_url "http://localhost:3000" }}/d/shaploss-fleet'
          runbook_url: '{{ or $externalLabels.runbook_url "docs/runbooks.md" }}#shaplossexporterdown'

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
          runbook_url: '{{ or $externalLabels.runbook_url "docs/runbooks.md" }}#shaplossdatabasedown'
