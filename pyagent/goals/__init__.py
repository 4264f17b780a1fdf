"""Goal-conditioned play: goals, their distance map, and the planner."""
