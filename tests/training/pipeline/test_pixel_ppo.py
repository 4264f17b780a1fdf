"""The learning rates of plain PPO, of PPO from a pretrained policy, and of fine-tuning."""

from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

from pyagent.bundled import get_model_path
from training.algorithms.ppo import Ppo
from training.config.settings import Settings
from training.models.actor_critic import PixelNetwork
from training.pipeline.pixel_ppo import train_pixel_ppo

CONFIG = Settings().ppo


def record_updates(
    monkeypatch, train, *, update_count=1, previous_updates=0, run_progress=0.0, is_pretrained=False
):
    """Returns each update's fraction of the learning rate, and whether it trained only the critic."""
    updates = []

    def learn(ppo, rollout, critic_only):
        rate = ppo.optimizer.state_dict()["param_groups"][0]["lr"]
        updates.append((pytest.approx(rate / CONFIG.learning_rate), critic_only))

    monkeypatch.setattr(Ppo, "learn", learn)
    context = MagicMock(
        settings=Settings(), network=PixelNetwork(11), env_count=16, is_pretrained=is_pretrained
    )
    context.generator, context.budget.run_progress = np.random.default_rng(0), run_progress
    context.directory.route_path, context.selector.path = None, get_model_path("keep.onnx")
    context.trainer.steps = previous_updates * 16 * CONFIG.rollout_length
    context.trainer.collect_batches.return_value = [
        SimpleNamespace(rollout=SimpleNamespace(episodes=[]))
    ] * update_count
    context.trainer.learn = lambda update: update()
    train(context)
    return updates


def test_the_learning_rate_falls_with_the_progress_of_the_run(monkeypatch):
    assert record_updates(monkeypatch, train_pixel_ppo, run_progress=0.25) == [(0.75, False)]


@pytest.mark.parametrize(
    ("previous_updates", "expected"),
    [
        (0, (1, True)),
        (CONFIG.critic_warmup_updates - 1, (1, True)),
        (CONFIG.critic_warmup_updates, (0.1, False)),
        (CONFIG.critic_warmup_updates + CONFIG.warmup_updates // 2, (0.55, False)),
        (CONFIG.critic_warmup_updates + 2 * CONFIG.warmup_updates, (1, False)),
    ],
)
def test_a_pretrained_policy_continues_its_warm_up_wherever_the_run_resumes(
    monkeypatch, previous_updates, expected
):
    assert record_updates(
        monkeypatch, train_pixel_ppo, previous_updates=previous_updates, is_pretrained=True
    ) == [expected]
