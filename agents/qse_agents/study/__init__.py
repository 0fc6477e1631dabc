"""Studies: jobs, their store, statistics, figures and the report."""
