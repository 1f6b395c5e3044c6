"""What is kept on disk: model files and checkpoints, their migrations, and the keys that name them."""
