"""Where the time went: spans, logs, traces, the diagnosis and the report."""
