import runpy
import sys
from pathlib import Path

from stable_baselines3 import PPO

EXAMPLE = Path(__file__).parents[2] / "examples" / "stable_baselines.py"


def test_stable_baselines_trains_on_the_env_and_saves_its_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [EXAMPLE.name, "256"])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    model = PPO.load("runs/stable-baselines.zip")
    assert (model.num_timesteps, model.observation_space.shape, model.action_space.n) == (
        256,
        (4, 84, 84),
        11,
    )
    assert any(moments["exp_avg"].any() for moments in model.policy.optimizer.state.values())
