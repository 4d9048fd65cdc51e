"""What people do to a project: load rows, act on incidents, list them, remove old rows."""
