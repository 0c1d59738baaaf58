"""The training loop and what surrounds it: the build function, checkpoints, ranks."""
