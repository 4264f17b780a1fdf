"""Keep under Gymnasium's own wrappers, with a video of one episode.

pip install moviepy opencv-python-headless
python examples/standard_wrappers.py [VIDEO_DIRECTORY]
"""

import sys
from typing import Any

import gymnasium as gym
from gymnasium import wrappers

import pyagent  # noqa: F401 (registers the environments)


def make_env(video_directory: str) -> gym.Env[Any, Any]:
    env = gym.make("MSX/Keep-v0", obs_type="rgb", frame_stack=None, render_mode="rgb_array")
    env = wrappers.TimeLimit(env, 100)
    env = wrappers.RecordVideo(env, video_directory, episode_trigger=lambda episode: episode == 0)
    env = wrappers.RecordEpisodeStatistics(env)
    env = wrappers.ResizeObservation(env, (64, 64))
    env = wrappers.GrayscaleObservation(env)
    env = wrappers.FrameStackObservation(env, 4)
    return wrappers.ClipReward(env, -1, 1)


if __name__ == "__main__":
    with make_env(sys.argv[1] if len(sys.argv) > 1 else "runs/videos") as env:
        observation, info = env.reset(seed=0)
        env.action_space.seed(0)
        while "episode" not in info:
            observation, *_, info = env.step(env.action_space.sample())
        print(f"{info['episode']['l']} steps of {observation.shape}, return {info['episode']['r']:.2f}")
