"""Judging models and looking at data."""
