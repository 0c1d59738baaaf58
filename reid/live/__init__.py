"""Telling who is who while the video runs, one frame at a time."""
