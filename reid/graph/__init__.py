"""Neighbour search, sparse graphs and clustering. Tensors in, tensors out; nothing is N×N."""
