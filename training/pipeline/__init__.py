"""The training methods, which decide how a run spends its budget."""
