"""Decision trees as plain arrays, and growing them with LightGBM, XGBoost or scikit-learn. No torch."""
