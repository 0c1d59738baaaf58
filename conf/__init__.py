"""The default settings of every command."""
