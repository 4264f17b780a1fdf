"""The typed configuration of a run: every hyperparameter, nested by component."""
