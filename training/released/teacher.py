"""A version 1 teacher, and the migration of the checkpoint part that holds them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from training.models.stored_names import use_stored_names
from training.released.tiles import LINEAR_ROWS, POSITION_TILES, SHARED_ROWS, SPRITE_TILES

TEMPERATURE = 0.7  # of the student's targets
_WIDTH, _SPRITE_TILE_WEIGHT, _VALUE_TILE_WEIGHT = 64, 0.3, 0.3


class ReleasedTeacher(nn.Module):
    """The sum of a linear model and an MLP. In both, the last output is the value."""

    def __init__(self, action_count: int, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        use_stored_names(self)
        self.linear = nn.Buffer(torch.empty(LINEAR_ROWS, action_count + 1))
        self.shared = nn.Buffer(torch.empty(SHARED_ROWS, _WIDTH))
        self.step_count = nn.Buffer(torch.tensor(0))
        self.hidden = nn.Linear(_WIDTH, 2 * _WIDTH)
        self.heads = nn.Linear(2 * _WIDTH, action_count + 1)
        self.load_state_dict(weights)

    def forward(self, tiles: NDArray[np.int32]) -> tuple[Tensor, Tensor]:
        """Return logits (batch, action) and values (batch,)."""
        position, sprites, shared = torch.tensor(tiles).tensor_split(
            [POSITION_TILES, POSITION_TILES + SPRITE_TILES], 1
        )
        linear = _sum_rows(self.linear, position) + _SPRITE_TILE_WEIGHT * _sum_rows(self.linear, sprites)
        dense = self.heads(torch.relu(self.hidden(torch.relu(_sum_rows(self.shared, shared)))))
        return linear[:, :-1] + dense[:, :-1], _VALUE_TILE_WEIGHT * linear[:, -1] + dense[:, -1]


def migrate_teachers_part(state: Mapping[str, Any]) -> dict[str, Any]:
    """Return the part in the present layout. Its section counts stay with the teachers that earned them."""
    statistics = {
        stage: {"released": {"sections": teacher}, "student": {"sections": student}}
        for stage, (teacher, student) in state["standings"].items()
    }
    return {
        "teacher": None,
        "released_teachers": state["teachers"],
        "goals": state["goals"],
        "statistics": statistics,
    }


def _sum_rows(table: Tensor, indices: Tensor) -> Tensor:
    return nn.functional.embedding_bag(indices, table, mode="sum", padding_idx=0)
