"""Scores and intervals on plain arrays. No torch."""
