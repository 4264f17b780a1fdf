"""Stable-Baselines3's PPO on Keep's first stage.

pip install stable-baselines3
python examples/stable_baselines.py [STEPS]
"""

import sys
from contextlib import closing

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import pyagent  # noqa: F401 (registers the environments)

if __name__ == "__main__":
    steps = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    # The env already skips, downsamples and stacks its frames, so it needs none of the Atari wrappers.
    with closing(make_vec_env("MSX/Keep-v0", n_envs=4, seed=0, env_kwargs={"stage": 0})) as envs:
        model = PPO(
            "CnnPolicy", envs, n_steps=64, batch_size=128, n_epochs=2, ent_coef=0.01, seed=0, verbose=1
        )
        model.learn(steps)
    model.save("runs/stable-baselines.zip")
