"""`explain` and `risk_curve`: why a model predicts what it does."""
