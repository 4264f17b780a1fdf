"""The per-stage teachers of version 1 checkpoints, which label their stages until they are surpassed."""
