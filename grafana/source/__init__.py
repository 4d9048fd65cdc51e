"""The code that writes the dashboards: python -m grafana.source"""
