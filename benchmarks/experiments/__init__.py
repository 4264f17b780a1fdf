"""Compares variants of the settings on short tasks. docs/experiments.md is the manual."""
