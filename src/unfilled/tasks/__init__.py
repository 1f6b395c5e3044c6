"""The kinds of outcome, one module each. Any task goes with any model."""
