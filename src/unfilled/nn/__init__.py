"""Networks and losses, on tensors alone."""
