"""The interface that the learning algorithms require of a network."""

from typing import NamedTuple

from torch import Tensor, nn

from training.models.stored_names import use_stored_names

# The recurrent state's rows: the LSTM's hidden and cell state, then `AdaptiveTemperature`'s running means.
LSTM_ROWS, STATE_ROWS = 2, 4


class SequenceBatch(NamedTuple):
    """A training batch. Tensors are shaped (time, env, ...) unless noted."""

    observations: Tensor
    previous_actions: Tensor
    starts: Tensor | None  # True at an episode's first step; None if no episode starts
    lstm_state: Tensor  # (env, LSTM_ROWS, hidden_size), before the first step
    goals: Tensor | None = None  # None means goal 0, the stage's exit
    running_means: Tensor | None = None  # before each step; None disables the adaptive temperature


class Network(nn.Module):
    """Optimiser state is stored by parameter order, so a subclass must keep the order of its parameters."""

    hidden_size = 0  # of the LSTM
    takes_goals = False

    def __init__(self) -> None:
        super().__init__()
        use_stored_names(self)

    @property
    def adapts_temperature(self) -> bool:
        """Whether the logits depend on `SequenceBatch.running_means`."""
        return False

    def get_parameter_groups(self, learning_rate: float) -> list[dict[str, object]]:
        return [{"params": list(self.parameters()), "lr": learning_rate}]


def initialize_orthogonal[Layer: (nn.Conv2d, nn.Linear)](layer: Layer, gain: float = 2**0.5) -> Layer:
    nn.init.orthogonal_(layer.weight, gain)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer
