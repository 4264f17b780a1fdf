"""Adaptive temperature: it lets an almost deterministic policy escape from loops."""

import torch
from torch import Tensor, nn

# A policy file's graph holds these, so they are part of the architecture.
MEAN_WINDOWS = (50.0, 150.0)  # steps, of the fast and the slow running mean
GAP_THRESHOLD = 0.08  # the means' relative gap exceeds this while the policy makes progress
GAP_EPSILON = 1e-6


class AdaptiveTemperature(nn.Module):
    """Scales the logits down, to `floor` at least, as two running means of the LSTM's output converge.

    They converge when the policy stands still or oscillates.
    """

    def __init__(self) -> None:
        super().__init__()
        self.floor = nn.Buffer(torch.ones(()))

    def forward(self, hidden: Tensor, running_means: Tensor) -> Tensor:
        """Return the logit scale (..., 1). `running_means` (..., 2, hidden_size) precedes `hidden`."""
        windows = running_means.new_tensor(MEAN_WINDOWS)[:, None]
        fast, slow = (running_means + (hidden[..., None, :] - running_means) / windows).unbind(-2)
        gap = (fast - slow).abs().sum(-1, keepdim=True) / (slow.abs().sum(-1, keepdim=True) + GAP_EPSILON)
        return torch.maximum((gap / GAP_THRESHOLD).square(), self.floor).clamp(max=1)
