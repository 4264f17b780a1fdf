"""DAgger: the student collects rollouts, and is fitted to the teacher's action values."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pyagent.policy import FRAME_STACK, Observations
from training.algorithms.batching import stack_frames
from training.algorithms.optimizer import Optimizer, check_keys, update_ema
from training.algorithms.replay_buffer import ReplayBuffer
from training.config.learning import DistillationConfig
from training.models.actor_critic import PixelNetwork
from training.models.device import GraphedFunction
from training.models.network import Network, SequenceBatch
from training.models.stored_names import STORED_NAMES, swap_names
from training.sampling.rollout import Rollout

# From observations shaped (step, ...), it returns the teacher's action values (step, action).
type Labeler = Callable[[Observations], Tensor]


class _ReplayBatch(NamedTuple):
    """Tensors are shaped (time, sequence, ...), except `lstm_state`."""

    frames: Tensor  # stacked for a CPU; single for a GPU, which is a third of the bytes to copy
    previous_actions: Tensor
    lstm_state: Tensor
    goals: Tensor
    cells: Tensor
    valid: Tensor
    is_labelled: Tensor
    action_values: Tensor


class _OnlineNetwork(Network):
    """The copy of the student that receives gradients, with auxiliary heads that predict the player's cell.

    The encoder predicts the visible coordinates, and the LSTM the others. That trains the LSTM to retain a
    cue for much longer than a replayed sequence.
    """

    def __init__(
        self,
        student: PixelNetwork,
        coordinate_count: int,
        visible_coordinates: Sequence[int],
        config: DistillationConfig,
    ) -> None:
        super().__init__()
        self._config = config
        latent_coordinates = [index for index in range(coordinate_count) if index not in visible_coordinates]
        self.coordinate_order = [*visible_coordinates, *latent_coordinates]
        class_count, feature_size = config.auxiliary_class_count, student.feature_size
        self.network = copy.deepcopy(student)
        self.position_head = nn.Linear(feature_size, len(visible_coordinates) * class_count)
        self.memory_head = nn.Linear(
            student.hidden_size or feature_size, len(latent_coordinates) * class_count
        )

    def get_parameter_groups(self, learning_rate: float) -> list[dict[str, object]]:
        actor = set(self.network.actor.parameters())
        return [
            {"params": [each for each in self.parameters() if each not in actor], "lr": learning_rate},
            {"params": list(self.network.actor.parameters()), "lr": self._config.logit_scale * learning_rate},
        ]

    def compute_auxiliary_loss(self, features: Tensor, cells: Tensor) -> Tensor:
        """Return the cross-entropy (time, sequence), summed over the coordinates in `coordinate_order`."""
        class_count = self._config.auxiliary_class_count
        position_logits = self.position_head(features[..., : self.position_head.in_features])
        memory_logits = self.memory_head(features[..., -self.memory_head.in_features :])
        logits = torch.cat([position_logits, memory_logits], -1).view(*cells.shape, class_count)
        labels = cells[..., None] % class_count
        return -logits.log_softmax(-1).gather(-1, labels).sum((-2, -1))


class Distillation:
    """The student's weights are the moving average of an online network's.

    The logits are divided by `config.logit_scale` for the loss only. So the student plays at a low
    temperature: a small probability of a wrong action at each step is fatal during a long wait.
    """

    def __init__(
        self,
        student: PixelNetwork,
        label_steps: Labeler,
        coordinate_count: int,
        generator: np.random.Generator,
        config: DistillationConfig = DistillationConfig(),  # noqa: B008
        visible_coordinates: Sequence[int] = (2, 3, 4),
    ) -> None:
        """`visible_coordinates` indexes those of a cell that one frame determines."""
        self._student = student
        self._label_steps = label_steps
        self._config = config
        self._device = student.actor.weight.device
        self._online = _OnlineNetwork(student, coordinate_count, visible_coordinates, config).to(self._device)
        self.optimizer = Optimizer(
            self._online, config.learning_rate, config.max_grad_norm, config.adam_epsilon
        )
        self._generator = generator
        self._update_count = 0
        self._labels = torch.zeros(config.sequence_length, config.replay_capacity, student.action_count)
        self._is_label_current = np.zeros(config.replay_capacity, bool)
        self._run_backward_pass: Callable[..., Tensor] = self._compute_gradients
        if self._device.type == "cuda":
            self._run_backward_pass = GraphedFunction(self._compute_gradients)

    @cached_property
    def _replay_buffer(self) -> ReplayBuffer:
        """Allocated at the first update, since committing its memory would delay the start of a run."""
        return ReplayBuffer(self._config, self._generator)

    def state_dict(self) -> dict[str, Any]:
        state = {
            "online_network": self._online.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "update_count": self._update_count,
        }
        swap_names(state)
        return state

    def load_state_dict(self, stored_state: Mapping[str, Any]) -> None:
        check_keys(stored_state, set(self.state_dict()))
        state = dict(stored_state)
        swap_names(state)
        weights, reset_parameters = dict(state["online_network"]), []
        # The auxiliary heads' sizes change with the game file's cell coordinates. Such a head starts anew.
        for head in "position_head", "memory_head":
            for name, parameter in self._online.get_submodule(head).named_parameters(STORED_NAMES[head]):
                if name in weights and len(weights[name]) != len(parameter):
                    weights[name] = parameter.detach()
                    reset_parameters.append(parameter)
        self._online.load_state_dict(weights)
        self.optimizer.load_state_dict(state["optimizer"], reset_parameters)
        self._update_count = state["update_count"]

    def start_phase(self) -> None:
        """Copy the student's weights to the online network, since PPO may have changed them."""
        config = self._config
        self._is_label_current[:] = False  # the teacher has learnt since
        max_temperature = config.max_temperature * config.logit_scale if config.adaptive_temperature else 1
        self._student.set_max_temperature(max_temperature)
        self._online.network.load_state_dict(self._student.state_dict())

    def learn(self, rollout: Rollout, learning_rate_fraction: float = 1.0) -> dict[str, float]:
        """Add `rollout` to the replay buffer, train on samples of the buffer, and return the mean losses."""
        config = self._config
        self.optimizer.set_learning_rate(learning_rate_fraction * config.learning_rate)
        self._update_labels(self._replay_buffer.add_rollout(rollout))
        batch_steps = config.batch_size * config.sequence_length
        update_count = max(1, int(config.replay_ratio * rollout.steps / batch_steps))
        divergence, auxiliary_loss = np.mean([self._train_batch() for _ in range(update_count)], 0).tolist()
        metrics = {"losses/distillation": divergence}
        return metrics | {"losses/quiz": auxiliary_loss} if config.auxiliary_weight else metrics

    def _train_batch(self) -> tuple[float, float]:
        """Return the mean KL divergence and the auxiliary loss."""
        config, blank_count = self._config, self._config.blank_state_sequences
        slots = self._replay_buffer.sample_slots(config.batch_size)
        results = self._run_backward_pass(*self._build_batch(slots)).cpu().numpy()
        (loss, gradient_norm, auxiliary_loss), divergences = results[:3].tolist(), results[3:]
        self.optimizer.apply_gradients(loss, gradient_norm)
        self._replay_buffer.update_losses(slots[blank_count:], divergences[blank_count:].clip(min=0))
        self._update_count += 1
        history_length = config.ema_window_fraction * self._update_count
        update_ema(self._student, self._online.network, history_length, config.ema_max_window)
        return float(divergences.mean()), auxiliary_loss

    def _build_batch(self, slots: NDArray[np.int64]) -> _ReplayBatch:
        config, arrays = self._config, self._replay_buffer.arrays
        previous_actions, states, goals, cells = (
            torch.from_numpy(arrays[name][:, slots]) for name in ("previous_actions", "state", "goal", "cell")
        )
        states[0, : config.blank_state_sequences] = 0
        if self._device.type == "cuda":
            frames = torch.from_numpy(arrays["pictures"].take(slots, 1))
        else:
            stack_indices = np.arange(config.sequence_length)[:, None, None] + np.arange(FRAME_STACK)
            frames = stack_frames(
                arrays["pictures"], stack_indices.repeat(len(slots), 1), slots, self._online
            )
        # The frame history of an episode that starts inside a sequence is not stored, so it is masked out.
        valid = ~np.maximum.accumulate(arrays["starts"][:, slots])
        self._update_labels(slots[~self._is_label_current[slots]])
        masks = torch.from_numpy(valid), torch.from_numpy(valid & (arrays["stage"][:, slots] >= 0))
        cells = cells[..., self._online.coordinate_order]
        return _ReplayBatch(frames, previous_actions, states[0], goals, cells, *masks, self._labels[:, slots])

    def _compute_gradients(self, *tensors: Tensor) -> Tensor:
        """Return the loss, the gradient norm, the auxiliary loss, then each sequence's KL divergence."""
        config, online, batch = self._config, self._online, _ReplayBatch(*tensors)
        network, frames = online.network, batch.frames
        if frames.is_cuda:
            frames = frames.unfold(0, FRAME_STACK, 1).contiguous().permute(0, 1, 4, 2, 3)
        features, _ = network.forward_features(
            SequenceBatch(frames, batch.previous_actions, None, batch.lstm_state, batch.goals)
        )
        log_probs = (network.actor(features) / config.logit_scale).log_softmax(-1)
        target_probs = (batch.action_values / config.teacher_temperature).softmax(-1)
        terms = nn.functional.kl_div(log_probs, target_probs, reduction="none")
        divergences = (terms.sum(-1) * batch.is_labelled).mean(0)
        loss, auxiliary_loss = divergences.mean(), divergences.new_zeros(())
        if config.auxiliary_weight:
            losses = online.compute_auxiliary_loss(features, batch.cells) * batch.valid
            auxiliary_loss = losses[:, config.blank_state_sequences :].mean()
            loss = loss + config.auxiliary_weight * auxiliary_loss
        # Detached, because the critic's errors are large and would dominate the features' gradient.
        values = network.critic(features.detach())[..., 0]
        value_losses = nn.functional.huber_loss(values, batch.action_values.amax(-1), reduction="none")
        loss = loss + config.value_weight * (value_losses * batch.is_labelled).mean()
        gradient_norm = self.optimizer.compute_gradients(loss)
        return torch.cat([torch.stack([loss, gradient_norm, auxiliary_loss]), divergences]).detach()

    @torch.no_grad()
    def _update_labels(self, slots: NDArray[np.int64]) -> None:
        if not len(slots):
            return
        arrays = self._replay_buffer.arrays
        steps = {name: arrays[name][:, slots] for name in arrays.keys() - {"pictures", "state"}}
        labels = self._label_steps({name: each.reshape(-1, *each.shape[2:]) for name, each in steps.items()})
        self._labels[:, slots] = labels.view(self._config.sequence_length, len(slots), -1)
        self._is_label_current[slots] = True
