"""The one trainer, fed arrays."""
