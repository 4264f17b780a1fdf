"""The game's state as an observation: what the teacher sees in training, and a state policy in play."""
