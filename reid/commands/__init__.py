"""What the smaller commands do. Each has its typed options beside its job."""
