"""Proximal policy optimisation of the pixel network."""

from collections import defaultdict

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pyagent.policy import Floats
from training.algorithms.batching import build_batch, to_tensor
from training.algorithms.optimizer import Optimizer
from training.config.learning import PpoConfig
from training.models.actor_critic import PixelNetwork
from training.sampling.rollout import Rollout


def compute_advantages(rollout: Rollout, gamma: float, gae_lambda: float) -> Floats:
    """Return GAE advantages, shaped (time, env).

    A truncated step bootstraps from its final observation; a terminated one does not.
    """
    next_values = np.where(rollout.terminated, 0, rollout.next_values)
    td_errors = rollout.rewards + gamma * next_values - rollout.values
    discounts = gamma * gae_lambda * ~(rollout.terminated | rollout.truncated)
    advantages: Floats = td_errors.astype(np.float32)
    for t in reversed(range(len(advantages) - 1)):
        advantages[t] += discounts[t] * advantages[t + 1]
    return advantages


def compute_learning_rate(config: PpoConfig, progress: float, warmup_update: int | None = None) -> float:
    """Return the learning rate when the fraction `progress` of the budget is spent.

    `warmup_update` is the update's index, for a pretrained policy: the full rate would degrade it at first.
    """
    fraction = max(config.final_learning_rate_fraction, 1 - progress)
    if warmup_update is not None:
        warmup = min(1.0, max(0, warmup_update - config.critic_warmup_updates) / config.warmup_updates)
        fraction *= config.warmup_initial_fraction + (1 - config.warmup_initial_fraction) * warmup
    return config.learning_rate * fraction


class Ppo:
    def __init__(self, network: PixelNetwork, config: PpoConfig, generator: np.random.Generator) -> None:
        self.network = network
        self.config = config
        self.optimizer = Optimizer(network, config.learning_rate, config.max_grad_norm, config.adam_epsilon)
        self._generator = generator

    def learn(self, rollout: Rollout, *, critic_only: bool = False) -> dict[str, float]:
        """Run one update and return its metrics. `critic_only` updates only the critic's head.

        Minibatches are whole envs, so gradients flow through the rollout's whole length.
        """
        config = self.config
        advantages = compute_advantages(rollout, config.gamma, config.gae_lambda)
        returns = advantages + rollout.values
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-6)
        env_count = rollout.actions.shape[1]
        minibatch_count = min(config.minibatches, env_count)
        history: dict[str, list[float]] = defaultdict(list)
        for _ in range(config.epochs):
            for env_indices in np.array_split(self._generator.permutation(env_count), minibatch_count):
                losses = self._compute_losses(rollout, env_indices, advantages, returns)
                loss = config.value_weight * losses["value_loss"]
                if not critic_only:
                    loss = loss + losses["policy_loss"] - config.entropy_weight * losses["entropy"]
                self.optimizer.step(loss, prefix="critic" if critic_only else "")
                for name, value in losses.items():
                    history[name].append(value.item())
        metrics = {f"losses/{name}": float(np.mean(values)) for name, values in history.items()}
        variance, residual_variance = float(returns.var()), float((returns - rollout.values).var())
        return metrics | {"losses/explained_variance": 1 - residual_variance / variance if variance else 0.0}

    def _compute_losses(
        self, rollout: Rollout, env_indices: NDArray[np.int64], advantages: Floats, returns: Floats
    ) -> dict[str, Tensor]:
        logits, values = self.network.unroll(build_batch(rollout, env_indices, self.network))
        actions, old_log_probs, advantage, target = (
            to_tensor(array[:, env_indices], self.network)
            for array in (rollout.actions, rollout.log_probs, advantages, returns)
        )
        log_probs = logits.log_softmax(-1)
        log_ratio = log_probs.gather(-1, actions[..., None])[..., 0] - old_log_probs
        ratio = log_ratio.exp()
        clip = self.config.clip
        return {
            "policy_loss": -torch.min(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean(),
            "value_loss": 0.5 * (values - target).square().mean(),
            "entropy": -(log_probs.exp() * log_probs).sum(-1).mean(),
            "approx_kl": (ratio - 1 - log_ratio).detach().mean(),
            "clip_fraction": ((ratio - 1).abs() > clip).float().mean(),
        }
