"""Text, plots and pages, drawn from plain results."""
