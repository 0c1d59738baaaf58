"""The measurements behind `reid.profiler`."""
