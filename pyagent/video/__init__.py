"""Renders frames from video memory, and detects rooms in them."""
