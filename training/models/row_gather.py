"""Gathers rows of a table on the CPU. torch's indexing sorts in its backward pass, and is far slower."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pyagent.compilation import compile_cached
from pyagent.policy import Floats


def gather_rows(table: Tensor, indices: NDArray[np.int32]) -> Tensor:
    """Return the concatenated rows of each item on the first axis of `indices`. Row 0 gives zeros."""
    rows: Tensor = _RowGather.apply(table, indices.ravel())
    return rows.view(len(indices), -1)


class _RowGather(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, indices: NDArray[np.int32]) -> Tensor:
        context.indices, context.table_shape = indices, table.shape
        rows = torch.zeros(len(indices), table.shape[1])
        _accumulate_rows(table.detach().numpy(), rows.numpy(), False, indices)
        return rows

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        table_gradient = torch.zeros(context.table_shape)
        _accumulate_rows(table_gradient.numpy(), gradients[0].contiguous().numpy(), True, context.indices)
        return table_gradient, None


@compile_cached
def _accumulate_rows(table: Floats, rows: Floats, into_table: bool, indices: NDArray[np.int32]) -> None:
    # Views of the rows would cost more than the additions, in reference counting.
    for item in range(len(indices)):
        row = np.uintp(indices[item])
        if row and into_table:
            for column in range(table.shape[1]):
                table[row, column] += rows[item, column]
        elif row:
            for column in range(table.shape[1]):
                rows[item, column] = table[row, column]
