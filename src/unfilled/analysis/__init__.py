"""What is asked of data and of fitted models."""
