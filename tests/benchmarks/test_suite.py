import numpy as np
import torch
from msxrl_benchmarks import learning
from msxrl_benchmarks.suite import BaselineActor, format_row

from pyagent.emulator.client import Setup


def test_the_baseline_is_scored_with_its_own_action_probabilities(monkeypatch):
    monkeypatch.setattr(learning, "ENV_COUNT", 1)
    with learning.open_recurrent_ppo(Setup()) as model:
        model.policy.action_net.weight.data *= 300
    actor, generator = BaselineActor(model), np.random.default_rng(0)
    state, expected_state = actor.create_initial_state(2), (torch.zeros(1, 2, 128),) * 2
    for _ in range(3):
        frames = generator.integers(256, size=(2, 4, 84, 84), dtype=np.uint8)
        logits, _, state = actor.run({"pictures": frames}, None, state)
        expected, expected_state = model.policy.get_distribution(
            torch.tensor(frames), expected_state, torch.zeros(2)
        )
        torch.testing.assert_close(torch.tensor(logits).softmax(1), expected.distribution.probs)


def test_a_row_gives_each_players_mean_deviation_and_training_steps():
    players = {"random play": 0, "sb3-contrib": 1000, "default": 3000}
    row = {name: {"steps": steps, "mean": steps / 2, "deviation": 1} for name, steps in players.items()}
    assert format_row({"game": "Catch", "measure": "score"} | row) == (
        "| Catch | score | 0.0 ± 1.0 | 500.0 ± 1.0 (1,000 steps) | 1,500.0 ± 1.0 (3,000 steps) |"
    )
