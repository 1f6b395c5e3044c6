"""The store of observations, the samples that point into it, their outcomes and their splits."""
