"""The models that are neural networks. Importing one imports torch."""
