"""monitor.yaml: what it may say, and how it is found and read."""
