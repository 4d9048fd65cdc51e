# The host names are those of docker-compose.yml. Elsewhere, change the two targets, and the links in links.yml.

global:
  scrape_interval: 30s
  scrape_timeout: 25s # longer than the exporter waits for its database, so that it can say which of them is down
  evaluation_interval: 30s # under 5m, or the rules cannot keep an alert through an outage

rule_files:
  - links.yml
  - rules.yml

scrape_configs:
  - job_name: shaploss # the rules rely on this name
    static_configs:
      - targets: ["exporter:9747"]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]
