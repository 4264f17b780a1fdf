"""Trains the pixel network to predict the demonstrated actions."""

import copy
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pyagent.system import get_cpu_count
from training.algorithms.batching import to_tensor
from training.algorithms.optimizer import Optimizer
from training.cloning.demonstrations import Demonstrations, count_actions
from training.cloning.episodes import LabelledEpisode
from training.cloning.sequence_loader import Predictions, SequenceLoader
from training.cloning.settings import CloneSettings
from training.config.learning import DEFAULT_MAX_TEMPERATURE
from training.models.actor_critic import PixelNetwork
from training.models.device import has_bfloat16, limit_torch_threads, retain_freed_memory, select_device
from training.models.onnx_io import Exporter

VALIDATION_FRACTION = 0.15
MAX_ACTION_WEIGHT = 10.0
_MAX_GRAD_NORM = 1.0


@dataclass(frozen=True)
class EpochResult:
    number: int
    loss: float
    validation_loss: float | None  # None when there is only one episode
    validation_accuracy: float | None
    policy: bytes | None  # the policy file, if this is the best epoch so far


def fit_policy(data: Demonstrations, settings: CloneSettings) -> Iterator[EpochResult]:
    """Train until the validation loss stops improving, or `settings.epochs` or `.minutes` is reached."""
    deadline = time.monotonic() + 60 * (settings.minutes or math.inf)
    limit_torch_threads(get_cpu_count())
    retain_freed_memory()
    torch.manual_seed(settings.seed)
    generator = np.random.default_rng(settings.seed)
    network = PixelNetwork(len(data.metadata.actions), settings.encoder, settings.memory)
    exported_network = copy.deepcopy(network)
    exporter = Exporter(exported_network)
    device = select_device()
    network.to(device).bfloat16_encoder = has_bfloat16(device)
    optimizer = Optimizer(network, settings.learning_rate, _MAX_GRAD_NORM)
    training_episodes, validation_episodes = split_episodes(data.episodes, generator)
    counts = count_actions(training_episodes, network.action_count)
    weights = to_tensor(compute_action_weights(counts, settings.balance), network)
    # Learning the action prior through the features would inflate them until the LSTM saturates.
    prior = weights * to_tensor(np.array(counts), network) + 0.01
    network.actor.bias.data.copy_((prior / prior.sum()).log())
    training = SequenceLoader(training_episodes, data.frame_store, network)
    validation = SequenceLoader(validation_episodes, data.frame_store, network)
    best_loss, best_number = math.inf, 0
    for number in range(1, settings.epochs + 1):
        losses = []
        for logits, labels in training.predict_shuffled(generator):
            loss = nn.functional.cross_entropy(logits, labels, weights)
            optimizer.step(loss)
            losses.append(loss.item())
            if time.monotonic() > deadline:
                break
        validation_loss = accuracy = policy = None
        if validation_episodes:
            validation_loss, accuracy = _compute_loss_and_accuracy(validation.predict_in_order(), weights)
        if validation_loss is None or validation_loss < best_loss:
            best_loss, best_number = validation_loss or 0.0, number
            exported_network.load_state_dict(network.state_dict())
            _apply_temperature(exported_network, settings.temperature)
            policy = exporter.export(data.metadata)
        yield EpochResult(number, float(np.mean(losses)), validation_loss, accuracy, policy)
        if number - best_number >= settings.patience or time.monotonic() > deadline:
            return


def split_episodes(
    episodes: list[LabelledEpisode], generator: np.random.Generator
) -> tuple[list[LabelledEpisode], list[LabelledEpisode]]:
    """Return training and validation episodes. The steps of one episode are too correlated to split."""
    shuffled = [episodes[index] for index in generator.permutation(len(episodes))]
    validation_count = min(math.ceil(VALIDATION_FRACTION * len(episodes)), len(episodes) - 1)
    # A recording can be one long game and a few aborted ones, so the longest is always trained on.
    longest = max(episodes, key=lambda episode: int(episode.labelled.sum()))
    shuffled.sort(key=lambda episode: episode is longest)
    return shuffled[validation_count:], shuffled[:validation_count]


def compute_action_weights(counts: list[int], balance: float) -> NDArray[np.float32]:
    """Return class weights: 1 for the most frequent action, and more for rarer ones."""
    return np.minimum((max(counts) / np.maximum(counts, 1)) ** balance, MAX_ACTION_WEIGHT).astype(np.float32)


@torch.no_grad()
def _apply_temperature(network: PixelNetwork, temperature: float) -> None:
    """At temperature 1, a clone's errors add to the demonstrator's."""
    for parameter in network.actor.parameters():
        parameter.div_(temperature)
    network.set_max_temperature(DEFAULT_MAX_TEMPERATURE / temperature)


@torch.no_grad()
def _compute_loss_and_accuracy(batches: Iterable[Predictions], weights: Tensor) -> tuple[float, float]:
    total_loss = total_weight = correct_count = step_count = 0.0
    for logits, labels in batches:
        total_loss += nn.functional.cross_entropy(logits, labels, weights, reduction="sum").item()
        total_weight += weights[labels].sum().item()
        correct_count += (logits.argmax(-1) == labels).sum().item()
        step_count += len(labels)
    return total_loss / total_weight, correct_count / step_count
