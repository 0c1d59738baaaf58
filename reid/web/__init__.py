"""The pages on which people decide who is who, in the app and offline."""
