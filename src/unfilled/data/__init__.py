"""Cohorts, and their way to tokens: windows, vocabulary, bins and scaling. No torch."""
