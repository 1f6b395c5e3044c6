"""Judging the inputs before a fit, and the samples before a prediction."""
