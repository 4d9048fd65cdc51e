"""Reads a user's own Postgres tables in place."""
