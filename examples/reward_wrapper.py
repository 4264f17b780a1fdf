"""A custom reward from `info`: the increase of the maximum x in each room."""

from typing import Any, SupportsFloat

import gymnasium as gym

import pyagent  # noqa: F401 (registers the environments)


class MaxXReward(gym.Wrapper[Any, Any, Any, Any]):
    """Only a new maximum is rewarded, so moving back and forth gives no reward."""

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        self.max_x = {(info["stage"], info["room"]): info["x"]}
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, _, terminated, truncated, info = self.env.step(action)
        gain = 0
        if info["playing"]:
            room = info["stage"], info["room"]
            gain = max(0, info["x"] - self.max_x.setdefault(room, info["x"]))
            self.max_x[room] += gain
        return observation, 0.01 * gain, terminated, truncated, info


if __name__ == "__main__":
    with MaxXReward(gym.make("MSX/Keep-v0")) as env:
        env.reset(seed=0)
        meanings = env.get_wrapper_attr("get_action_meanings")()
        for name in ("RIGHT", "LEFT", "RIGHT"):
            steps = 30 if name == "LEFT" else 25
            total_reward = sum(float(env.step(meanings.index(name))[1]) for _ in range(steps))
            print(f"{name}: {total_reward:.2f}")
