"""Finding the individuals among finished features: what `reid.cluster` does."""
