"""From files and frames to a cohort."""
