"""From a cohort to what a model takes: windows, the vocabulary, bins, summaries, scaling and tokens."""
