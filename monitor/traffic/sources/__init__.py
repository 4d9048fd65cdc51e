"""Reads the tables and folders that `source` names, in place."""
