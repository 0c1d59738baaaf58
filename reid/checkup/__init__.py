"""The checks behind `reid.doctor`."""
