"""Decision trees as plain arrays, and growing them with LightGBM. No torch."""
