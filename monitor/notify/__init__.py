"""Tells people of incidents without Prometheus: messages through Apprise, and a report for each open incident."""
