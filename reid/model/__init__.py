"""The encoder: backbones, pooling, the neck, weight files and `encode`."""
