# The addresses and the password's file are those of docker-compose.yml.
# The dashboards find their sources by uid, so keep the uids.
apiVersion: 1
datasources:
  - name: SHAP loss history
    uid: shaploss-postgres
    type: grafana-postgresql-datasource
    url: postgres:5432
    user: shaploss_reader # made by reader.sql
    jsonData:
      database: monitor
      sslmode: disable
      postgresVersion: 1500
    secureJsonData:
      password: $__file{/secrets/reader}
  - name: SHAP loss metrics
    uid: shaploss-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
