-- Run once by the postgres image: a database and an owner each for the monitor and for Airflow.
\set monitor_password `cat /secrets/monitor`
\set airflow_password `cat /secrets/airflow`
CREATE ROLE monitor LOGIN PASSWORD :'monitor_password';
CREATE ROLE airflow LOGIN PASSWORD :'airflow_password';
CREATE DATABASE monitor OWNER monitor;
CREATE DATABASE airflow OWNER airflow;
REVOKE ALL ON DATABASE monitor, airflow FROM PUBLIC;
