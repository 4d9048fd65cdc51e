"""The present state of the monitor as Prometheus metrics."""
