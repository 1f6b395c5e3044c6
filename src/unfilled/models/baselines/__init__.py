"""The settings of the models that the SUMMIT paper compares against, and of GRU-D."""
