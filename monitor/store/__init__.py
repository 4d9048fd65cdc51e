"""The monitor's own database: Postgres, or SQLite when no URL is set."""
