"""The `msxrl` command."""
