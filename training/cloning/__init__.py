"""Behaviour cloning: from movies to a policy. docs/demonstrations.md is the manual."""
