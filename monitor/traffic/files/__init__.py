"""Reads and checks files of scored rows."""
