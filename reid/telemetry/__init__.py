"""Where the time went: spans, logs, traces and the diagnosis."""
