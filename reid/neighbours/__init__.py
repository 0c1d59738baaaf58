"""Neighbour search and sparse lists. Tensors in, tensors out; nothing is N×N."""
