# The monitor with Airflow and its DAGs: one image for the demo, the exporter and Airflow's parts.
FROM python:3.11.14-slim-bookworm

# LightGBM's wheel needs OpenMP from the system.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*

WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY monitor monitor
COPY migrations migrations
COPY dags dags
COPY prometheus prometheus
COPY grafana grafana
COPY docs/runbooks.md docs/runbooks.html docs/
COPY docker docker
RUN pip install --no-cache-dir --constraint constraints.txt ".[airflow,xgboost-cpu,lightgbm]"

# A new volume takes its owner from the folder that it is mounted over.
RUN useradd --create-home --uid 50000 monitor && install --directory --owner monitor /project /airflow /secrets
USER monitor
WORKDIR /project
ENV DO_NOT_TRACK=1 AIRFLOW_HOME=/airflow AIRFLOW__CORE__DAGS_FOLDER=/source/dags NUMBA_CACHE_DIR=/project/.numba
CMD ["monitor", "--help"]
