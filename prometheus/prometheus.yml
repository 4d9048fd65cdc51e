# The host names are those of docker-compose.yml. Elsewhere, change the two targets and the two links.

global:
  scrape_interval: 30s
  scrape_timeout: 25s # longer than the exporter waits for its database, so that it can say which of them is down
  evaluation_interval: 30s # under 5m, or the rules cannot keep an alert through an outage
  external_labels:
    grafana_url: http://localhost:3000
    runbook_url: http://localhost:9090/user/runbooks.html # served with --web.user-assets=docs

rule_files:
  - rules.yml

scrape_configs:
  - job_name: shaploss # the rules rely on this name
    static_configs:
      - targets: ["exporter:9747"]

alerting:
  # These two are for the rules' links, and are no part of an alert's identity.
  alert_relabel_configs:
    - action: labeldrop
      regex: grafana_url|runbook_url
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]
