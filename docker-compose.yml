# The whole stack on one machine, with the demo's data and a firing page. docs/operations.md is its guide.
#
#   docker compose up --build --detach
#   docker compose exec exporter cat /secrets/grafana_admin     # the password of `admin`; also airflow_admin

x-health: &health
  interval: 10s
  timeout: 20s
  retries: 12
  start_period: 60s

x-monitor: &monitor
  build: .
  environment: &monitor-environment
    MONITOR_CONFIG: /project/monitor.yaml
    MONITOR_DATABASE_URL: postgresql://monitor@postgres/monitor
    PGPASSFILE: /secrets/pgpass
  volumes:
    - project:/project
    - secrets:/secrets:ro

x-airflow: &airflow
  build: .
  environment:
    <<: *monitor-environment
    AIRFLOW__API__SECRET_KEY_CMD: cat /secrets/airflow_signing
    AIRFLOW__API_AUTH__JWT_SECRET_CMD: cat /secrets/airflow_signing
    AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://airflow-api:8080/execution/
    AIRFLOW__CORE__EXECUTOR: LocalExecutor
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__PARALLELISM: "2"
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /secrets/airflow_users.json
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin # the user and its role
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow@postgres/airflow
  volumes:
    - airflow:/airflow
    - project:/project
    - secrets:/secrets # the API server opens its file of users for writing
  depends_on:
    airflow-migrate: {condition: service_completed_successfully}
  restart: unless-stopped

services:
  passwords:
    build: .
    command: [python, /source/docker/make_passwords.py, /secrets]
    volumes:
      - secrets:/secrets

  postgres:
    image: &postgres-image postgres:17.6-bookworm
    environment:
      POSTGRES_PASSWORD_FILE: /secrets/postgres
    volumes:
      - postgres:/var/lib/postgresql/data
      - secrets:/secrets:ro
      - ./docker/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *health
      # Over TCP, which is closed while the image sets up its databases.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
    depends_on:
      passwords: {condition: service_completed_successfully}
    restart: unless-stopped

  demo:
    <<: *monitor
    command:
      - sh
      - -ec
      - |
        test -e /project/ready && exit
        monitor demo /project --end yesterday
        monitor drift hospital --since "$$(date --date='60 days ago' +%F)"
        touch /project/ready
    depends_on:
      postgres: {condition: service_healthy}

  reader:
    image: *postgres-image
    command:
      - sh
      - -ec
      - |
        export PGPASSWORD="$$(cat /secrets/postgres)" SHAPLOSS_READER_PASSWORD="$$(cat /secrets/reader)"
        psql postgresql://postgres@postgres/monitor --file /reader.sql
    volumes:
      - secrets:/secrets:ro
      - ./grafana/reader.sql:/reader.sql:ro
    depends_on:
      demo: {condition: service_completed_successfully}

  exporter:
    <<: *monitor
    command: [monitor, serve, --host, 0.0.0.0] # the container's addresses; the host offers loopback alone
    ports: ["127.0.0.1:9747:9747"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9747/metrics')"]
    depends_on:
      demo: {condition: service_completed_successfully}
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.34.2
    command:
      - --config.file=/etc/shaploss/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
      - --web.external-url=http://localhost:9093
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - alertmanager:/alertmanager
      - ./prometheus:/etc/shaploss:ro
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9093/-/ready"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.16.0
    command:
      - --config.file=/etc/shaploss/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.external-url=http://localhost:9090
      - --web.user-assets=/docs # serves the runbooks that alerts link
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - prometheus:/prometheus
      - ./prometheus:/etc/shaploss:ro
      - ./docs:/docs:ro
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
    depends_on:
      alertmanager: {condition: service_healthy}
      exporter: {condition: service_healthy}
    restart: unless-stopped

  grafana:
    image: grafana/grafana:13.3.1
    environment:
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/shaploss/fleet.json
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false" # else the two data sources replace themselves at each start
      GF_SECURITY_ADMIN_PASSWORD__FILE: /secrets/grafana_admin
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - secrets:/secrets:ro
      - ./grafana:/etc/grafana/shaploss:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
    depends_on:
      prometheus: {condition: service_healthy}
      reader: {condition: service_completed_successfully}
    restart: unless-stopped

  airflow-migrate:
    <<: *airflow
    command: [airflow, db, migrate]
    depends_on:
      postgres: {condition: service_healthy}
    restart: "no"

  airflow-api:
    <<: *airflow
    command: [airflow, api-server, --host, 0.0.0.0]
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/api/v2/monitor/health')"]

  airflow-dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]
    healthcheck:
      <<: *health
      interval: 60s
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]

  airflow-scheduler:
    <<: *airflow
    command: [airflow, scheduler, --skip-serve-logs] # the API server reads the logs from the shared volume
    healthcheck:
      <<: *health
      interval: 60s
      test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local]
    depends_on:
      airflow-api: {condition: service_healthy}
      demo: {condition: service_completed_successfully}

volumes:
  airflow:
  alertmanager:
  grafana:
  postgres:
  project:
  prometheus:
  secrets:
