"""Learning algorithms: PPO and DAgger."""
