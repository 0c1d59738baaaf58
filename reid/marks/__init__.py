"""Local marks, such as stripes and spots: finding them, and matching them between photos."""
