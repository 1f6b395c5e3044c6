"""`inspect`: what was read, and what a fit or a prediction would say of it."""
