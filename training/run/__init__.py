"""A run directory: its budget, checkpoints, logs and live display."""
