"""What people and trackers know of who is who, and what to ask them next."""
