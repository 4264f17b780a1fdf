"""The experience that a worker sends to the trainer."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self, TypedDict

import numpy as np
from numpy.typing import NDArray

from pyagent.policy import FRAME_STACK, Floats

FRAME_HISTORY = FRAME_STACK - 1


class EpisodeSummary(TypedDict):
    steps: int
    reason: str
    rooms: int  # distinct rooms visited
    rewards: dict[str, float]
    first_stage: int
    stages_cleared: int
    stage: int  # this and the following give the final position
    room: int
    x: int
    y: int


@dataclass
class Rollout:
    """Arrays are shaped (time, env, ...). Row t holds an observation, the action taken, and its result."""

    # "pictures" holds single frames, with HISTORY older ones first: a quarter of the bytes of stacks.
    observations: dict[str, NDArray[Any]]
    starts: NDArray[np.bool_]  # this is an episode's first observation
    previous_actions: NDArray[np.int64]
    actions: NDArray[np.int64]
    log_probs: Floats
    values: Floats
    rewards: Floats
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    next_values: Floats  # of the next observation, which after a truncation is the final one
    state: Floats  # (time, env, rows, memory): the recurrent state before the step
    version: NDArray[np.int64]  # (1, env): of the policy that acted
    episodes: list[EpisodeSummary]  # those that ended

    @property
    def steps(self) -> int:
        return self.actions.size

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Concatenate `parts` along the env axis."""
        if len(parts) == 1:
            return parts[0]
        arrays = {
            field.name: np.concatenate([getattr(part, field.name) for part in parts], axis=1)
            for field in fields(cls)
            if field.name not in ("observations", "episodes")
        }
        observations = {
            name: np.concatenate([p.observations[name] for p in parts], 1) for name in parts[0].observations
        }
        return cls(observations=observations, episodes=[e for part in parts for e in part.episodes], **arrays)

    def compute_stack_indices(self) -> NDArray[np.int64]:
        """Return the rows of "pictures" that form each observation, shaped (time, env, FRAME_STACK)."""
        time = np.arange(len(self.starts))[:, None]
        oldest_rows = np.maximum.accumulate(np.where(self.starts, time + FRAME_HISTORY, 0), axis=0)
        rows: NDArray[np.int64] = np.maximum(time[..., None] + np.arange(FRAME_STACK), oldest_rows[..., None])
        return rows
