"""Samples actions and records trajectories, for comparison between envs."""

import gzip
import re
import zlib

import numpy as np

NOOP, RIGHT, LEFT = range(3)


def sample_actions(count, seed=0):
    """Return `count` of Keep's actions, most of them RIGHT."""
    generator = np.random.default_rng(seed)
    return np.where(generator.random(count) < 0.6, RIGHT, generator.integers(11, size=count)).tolist()


def run_actions(env, actions):
    """Return each step's result, with the observation as a checksum, and the final RAM checksum."""
    steps = [env.step(action) for action in actions]
    return [(zlib.crc32(observation), *rest) for observation, *rest in steps], get_ram_checksum(env)


def get_ram_checksum(env):
    return env.unwrapped.emulator.get_status().checksum


def read_machine_xml(emulator):
    """Return the machine as openMSX serializes it, without the date."""
    state = emulator.clone()
    xml = gzip.decompress(state[4 + int.from_bytes(state[:4], "little") :])
    return re.sub(rb'date_time="[^"]*"', b"", xml)


def run_to_episode_end(env, action):
    """Return the step count, and the last step's terminated, truncated and info."""
    for steps in range(1, 5000):
        _, _, terminated, truncated, info = env.step(action(steps) if callable(action) else action)
        if terminated or truncated:
            return steps, terminated, truncated, info
    raise AssertionError("the episode did not end")
