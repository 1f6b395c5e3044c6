"""`store=`: reading events that need not fit in memory."""
