"""`cross_validate`, `compare` and `tune`: jobs of many fits."""
