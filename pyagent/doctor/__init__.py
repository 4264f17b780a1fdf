"""Checks of this installation, and of a game's integration."""
