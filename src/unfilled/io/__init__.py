"""Readers and writers. No torch."""
