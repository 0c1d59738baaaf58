"""A tracker's tracks: where they change subject, which belong together, and how good that is."""
