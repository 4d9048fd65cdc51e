-- A role that can read the shaploss_* views and nothing else. Run it as a superuser, or as a member of the monitor's
-- role who may create roles: after the first `monitor run`, and after an upgrade that adds views (psql 15 or newer):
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

-- A GRANT by someone who may use a thing, but does not own it, only warns.
SELECT format('DO %L', format('BEGIN RAISE USING MESSAGE = %L; END', format(
    '%s may not grant access to %s; run this as a superuser, or as a member of its owner, %s.',
    current_user, name, owner::regrole)))
FROM (
    SELECT oid::regclass::text, relowner FROM pg_class
    WHERE relkind = 'v' AND relname LIKE 'shaploss\_%' AND relnamespace = :'schema'::regnamespace
      AND NOT has_table_privilege('shaploss_reader', oid, 'SELECT')
    UNION ALL SELECT 'the schema ' || nspname, nspowner FROM pg_namespace
    WHERE oid = :'schema'::regnamespace AND NOT has_schema_privilege('shaploss_reader', oid, 'USAGE')
    UNION ALL SELECT 'the database ' || datname, datdba FROM pg_database
    WHERE datname = current_database() AND NOT has_database_privilege('shaploss_reader', oid, 'CONNECT')
) AS denied (name, owner) LIMIT 1 \gexec
COMMIT;
