"""The memory, and one file for each method that trains against it."""
