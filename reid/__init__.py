"""Unsupervised re-identification that rebuilds its memory and graph while it trains."""
