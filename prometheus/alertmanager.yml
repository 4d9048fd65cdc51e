# Who hears of what. The receivers are empty: until you fill them, alerts show only on Alertmanager's own page.

route:
  receiver: team
  group_by: [alertname]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 24h
  routes:
    # One notification for each cause, however many models it strikes, and one when it resolves. The data changes
    # daily, so reminders are rare.
    - matchers: [severity="page"]
      receiver: on-call
      group_by: [cause]
      repeat_interval: 4d # Alertmanager forgets what it sent after five days
      # Pages have the labels `origin`, `kind` and `feature` of their first diagnosis. To wake those who can act:
      # routes:
      #   - matchers: [origin=~"input|label"]
      #     receiver: data-engineering
      #   - matchers: [origin="serving"]
      #     receiver: platform
    - matchers: [alertname="ShapLossPerformance"]
      group_by: [model, incident]
      repeat_interval: 4d
    - matchers: [severity="notice"]
      receiver: nobody

receivers:
  - name: on-call
    # webhook_configs:
    #   - url: https://pager.example.com/hook
  - name: team
  - name: nobody

# Say the cause, not its consequences as well.
inhibit_rules:
  - source_matchers: [alertname="ShapLossRunFailed"]
    target_matchers: [alertname=~"ShapLossMonitorStale|ShapLossBacklog"]
    equal: [model]
