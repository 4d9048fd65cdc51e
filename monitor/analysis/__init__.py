"""`analyze`: the monitor on a table in memory, with no config, database or folder."""
