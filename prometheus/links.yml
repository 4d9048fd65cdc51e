# Where the alerts' links begin. Change the two addresses to those at which your people reach them.

groups:
  - name: shaploss_links
    rules:
      - record: shaploss:links
        expr: vector(1)
        labels:
          grafana_url: http://localhost:3000
          runbook_url: http://localhost:9090/user/runbooks.html # served with --web.user-assets=docs
