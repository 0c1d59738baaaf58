"""Runs any build function beside a training loop. Knows nothing of re-identification."""
