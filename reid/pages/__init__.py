"""The HTML pages: reports on runs and sweeps, their charts, and strips of pictures."""
