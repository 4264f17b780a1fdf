"""Scoring policies in real episodes."""
