"""From a table to its graph and its clusters, with the rules that read the data."""
