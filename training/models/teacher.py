"""The teacher: one action-value network for the whole game, over the features of pyagent.state."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pyagent.policy import Observations
from pyagent.state import features
from training.models.network import Network
from training.models.tile_table import embed_tiles

INPUT_NAMES = ("tiles", "motion", "terrain")
# The tables in the order of the tiles, and whether each rectifies its groups.
TABLES = {"position_table": False, "object_table": True, "player_table": False}
TERRAIN_SCALE, TERRAIN_OFFSET = 1 / 128, -0.2
VALUE_GAIN = 3.0  # values are larger than advantages
_POSITION_WIDTH, _OBJECT_WIDTH, _PLAYER_WIDTH, _HIDDEN_WIDTH, _OUTPUT_WIDTH = 32, 96, 128, 256, 128
_TABLE_STD = 0.1


class Teacher(Network):
    """It runs on the CPU. training.models.onnx_graph defines the same computation.

    The objects are a set: each has a hidden layer, and those are summed. Only the position's table is
    specific to a stage. The tables are buffers, since `TileOptimizer` updates them.
    """

    def __init__(self, action_count: int, tile_count: int, temperature: float) -> None:
        """The exported policy is the softmax of the action values over `temperature`."""
        super().__init__()
        self.action_count, self.tile_count, self.temperature = action_count, tile_count, temperature
        self.position_table = nn.Buffer(torch.zeros(features.POSITION_ROWS, _POSITION_WIDTH))
        self.object_table = nn.Buffer(_TABLE_STD * torch.randn(features.OBJECT_ROWS, _OBJECT_WIDTH))
        self.player_table = nn.Buffer(_TABLE_STD * torch.randn(features.PLAYER_ROWS, _PLAYER_WIDTH))
        self.object_table[0] = self.player_table[0] = 0  # padding
        self.surroundings = nn.Linear(features.MOTION_SIZE + features.TERRAIN_SIZE, _PLAYER_WIDTH)
        self.hidden = nn.Linear(_POSITION_WIDTH + _OBJECT_WIDTH + _PLAYER_WIDTH, _HIDDEN_WIDTH)
        self.norm = nn.LayerNorm(_HIDDEN_WIDTH)
        self.output = nn.Linear(_HIDDEN_WIDTH, _OUTPUT_WIDTH)
        self.heads = nn.Linear(_OUTPUT_WIDTH + _POSITION_WIDTH, action_count + 1)
        self.heads.weight.data *= 0.1

    def forward(self, observations: Observations, embeddings: list[Tensor] | None = None) -> Tensor:
        """Return action values (batch, action). `embeddings` is the result of `embed_groups`, if known."""
        position, objects, player = embeddings or self.embed_groups(split_tiles(observations["tiles"]))
        terrain = observations["terrain"] * np.float32(TERRAIN_SCALE) + np.float32(TERRAIN_OFFSET)
        surroundings = self.surroundings(torch.from_numpy(np.hstack([observations["motion"], terrain])))
        hidden = self.hidden(torch.cat([position, objects, torch.relu(player + surroundings)], 1))
        output = torch.relu(self.output(torch.relu(self.norm(hidden))))
        advantages, value = self.heads(torch.cat([output, position], 1)).tensor_split([-1], 1)
        action_values: Tensor = advantages + (VALUE_GAIN * value - advantages.mean(1, keepdim=True))
        return action_values

    def embed_groups(self, groups: list[NDArray[np.int32]]) -> list[Tensor]:
        return [
            embed_tiles(self.get_buffer(name), tiles, rectify=rectify)
            for (name, rectify), tiles in zip(TABLES.items(), groups, strict=True)
        ]


def split_tiles(tiles: NDArray[np.integer]) -> list[NDArray[np.int32]]:
    """Return each table's tiles, shaped (batch, group, tile)."""
    parts = np.split(tiles, [features.POSITION_TILES, features.PLAYER_START], 1)
    return [
        part.astype(np.int32, order="C").reshape(len(tiles), group_count, -1)
        for part, group_count in zip(parts, (1, features.OBJECT_COUNT, 1), strict=True)
    ]
