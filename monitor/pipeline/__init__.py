"""The daily job, shared by the command line and the DAGs."""
