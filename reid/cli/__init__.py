"""What the commands share. The only package that knows Hydra."""
