"""The incident report: one HTML file that works offline."""
