-- A role that can read the shaploss_* views and nothing else. Run it as an administrator of the monitor's database,
-- after the first `monitor run`, and again after an upgrade that adds views (psql 15 or newer):
--
--     SHAPLOSS_READER_PASSWORD=... psql "$MONITOR_DATABASE_URL" --file grafana/reader.sql

\set ON_ERROR_STOP on
\set password ''
\getenv password SHAPLOSS_READER_PASSWORD
SELECT :'password' = '' AS no_password, to_regclass('shaploss_models') IS NULL AS no_views \gset
\if :no_password
    DO $$ BEGIN RAISE 'Set SHAPLOSS_READER_PASSWORD to the password that Grafana will use.'; END $$;
\elif :no_views
    DO $$ BEGIN RAISE 'This database has no shaploss views; run `monitor run` on it first.'; END $$;
\endif

BEGIN;
SELECT 'CREATE ROLE shaploss_reader' WHERE to_regrole('shaploss_reader') IS NULL \gexec
ALTER ROLE shaploss_reader LOGIN PASSWORD :'password';
ALTER ROLE shaploss_reader SET default_transaction_read_only = on;
ALTER ROLE shaploss_reader SET statement_timeout = '30s';
GRANT CONNECT ON DATABASE :"DBNAME" TO shaploss_reader;

SELECT relnamespace::regnamespace AS schema FROM pg_class WHERE oid = 'shaploss_models'::regclass \gset
GRANT USAGE ON SCHEMA :schema TO shaploss_reader;
ALTER ROLE shaploss_reader IN DATABASE :"DBNAME" SET search_path = :schema;
SELECT format('GRANT SELECT ON %s TO shaploss_reader', oid::regclass)
FROM pg_class
WHERE relkind = 'v' AND relname LIKE 'shaploss\_%' AND relnamespace = :'schema'::regnamespace \gexec
COMMIT;
