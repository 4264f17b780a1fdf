"""Runs the network over batches of episode chunks, carrying the LSTM state from each chunk to the next."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyagent.movie import FRAME_SHAPE
from pyagent.policy import FRAME_STACK
from training.algorithms.batching import to_tensor
from training.cloning.episodes import CHUNK_LENGTH, FrameStore, LabelledEpisode
from training.models.actor_critic import PixelNetwork
from training.models.network import LSTM_ROWS, SequenceBatch

BATCH_SIZE = 4  # chunks


class Predictions(NamedTuple):
    """For the labelled steps of a batch."""

    logits: Tensor  # (step, action)
    labels: Tensor  # (step,)


class _Sample(NamedTuple):
    """A chunk with a labelled step, and the unlabelled chunks that directly precede it."""

    episode: LabelledEpisode
    chunk_index: int
    burn_in_indices: range


class SequenceLoader:
    """Samples can run in any order: each starts from the state in which its predecessor last ended."""

    def __init__(
        self, episodes: list[LabelledEpisode], frame_store: FrameStore, network: PixelNetwork
    ) -> None:
        self._frame_store = frame_store
        self._network = network
        self._samples: list[_Sample] = []
        for episode in episodes:
            burn_in_start = 0
            for chunk_index in np.unique(np.flatnonzero(episode.labelled) // CHUNK_LENGTH).tolist():
                self._samples.append(_Sample(episode, chunk_index, range(burn_in_start, chunk_index)))
                burn_in_start = chunk_index + 1
        # Before each sample's burn-in.
        self._lstm_states = torch.zeros(
            len(self._samples), LSTM_ROWS, network.hidden_size, device=network.actor.weight.device
        )

    def predict_shuffled(self, generator: np.random.Generator) -> Iterator[Predictions]:
        order = generator.permutation(len(self._samples)).tolist()
        for start in range(0, len(order), BATCH_SIZE):
            yield self._predict_batch(order[start : start + BATCH_SIZE])

    def predict_in_order(self) -> Iterator[Predictions]:
        """One sample at a time, so that every state is computed with the current weights."""
        for index in range(len(self._samples)):
            yield self._predict_batch([index])

    def _predict_batch(self, indices: list[int]) -> Predictions:
        samples = [self._samples[index] for index in indices]
        initial_states = torch.cat([self._run_burn_in(index) for index in indices])
        chunks = [(sample.episode, sample.chunk_index) for sample in samples]
        batch, actions, labelled = self._load_batch(chunks, initial_states)
        features, final_states = self._network.forward_features(batch)
        if final_states is not None:
            for index, state in zip(indices, final_states.detach(), strict=True):
                following = self._samples[index + 1 : index + 2]
                if following and following[0].episode is self._samples[index].episode:
                    self._lstm_states[index + 1] = state
        return Predictions(self._network.actor(features)[labelled], actions[labelled])

    @torch.no_grad()
    def _run_burn_in(self, index: int) -> Tensor:
        """Return the LSTM state (1, LSTM_ROWS, hidden_size) before the sample's labelled chunk."""
        sample, state = self._samples[index], self._lstm_states[index][None]
        for chunk_index in sample.burn_in_indices if self._network.hidden_size else ():
            batch, _, _ = self._load_batch([(sample.episode, chunk_index)], state)
            _, final_state = self._network.forward_features(batch)
            assert final_state is not None
            state = final_state
        return state

    def _load_batch(
        self, chunks: Sequence[tuple[LabelledEpisode, int]], lstm_state: Tensor
    ) -> tuple[SequenceBatch, Tensor, Tensor]:
        """Return the inputs, actions and label mask. Only an episode's last chunk can need padding."""
        remaining_steps = max(len(episode.actions) - index * CHUNK_LENGTH for episode, index in chunks)
        shape = (min(remaining_steps, CHUNK_LENGTH), len(chunks))
        stacks = np.zeros((*shape, *FRAME_SHAPE, FRAME_STACK), np.uint8)
        previous_actions, actions = np.zeros((2, *shape), np.int64)
        labelled = np.zeros(shape, bool)
        for column, (episode, chunk_index) in enumerate(chunks):
            frames = self._frame_store.read_frames(episode.chunks[chunk_index])
            start, length = chunk_index * CHUNK_LENGTH, len(frames) - FRAME_STACK + 1
            for offset in range(FRAME_STACK):
                stacks[:length, column, ..., offset] = frames[offset : offset + length]
            actions[:length, column] = episode.actions[start : start + length]
            labelled[:length, column] = episode.labelled[start : start + length]
            previous_actions[0, column] = episode.actions[start - 1] if start else 0
        previous_actions[1:] = actions[:-1]
        network = self._network
        observations = to_tensor(stacks, network).permute(0, 1, 4, 2, 3)
        batch = SequenceBatch(observations, to_tensor(previous_actions, network), None, lstm_state)
        return batch, to_tensor(actions, network), to_tensor(labelled, network)
