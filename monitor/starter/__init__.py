"""The files with which a new project begins."""
