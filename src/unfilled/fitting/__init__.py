"""What the fits of all models share: time limits, progress, checkpoints and workers."""
