"""Rollout and exploration workers as Ray actors. This package is imported only with --ray."""
