"""`read_table`, `read_events` and `read_meds`: from tables and the roles of their columns to a cohort."""
