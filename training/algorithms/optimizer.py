"""Weight updates: Adam with gradient clipping, and the moving average of a network's weights."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.swa_utils import get_ema_multi_avg_fn

from training.models.network import Network

_MOMENT_NAMES = ("step", "exp_avg", "exp_avg_sq")


class DivergenceError(ArithmeticError):
    """A loss or a gradient is not finite."""


class Optimizer:
    """Calls torch's functional Adam, as its optimizer classes spend seconds importing the compiler."""

    def __init__(
        self, network: Network, learning_rate: float, max_grad_norm: float, epsilon: float = 1e-6
    ) -> None:
        self._network = network
        self._max_grad_norm, self._epsilon = max_grad_norm, epsilon
        self._groups: list[dict[str, Any]] = []
        self.set_learning_rate(learning_rate)
        # A checkpoint identifies a parameter by its index in this list.
        self._parameters: list[Tensor] = [
            parameter for group in self._groups for parameter in group["params"]
        ]
        self._moments: dict[Tensor, dict[str, Tensor]] = {}  # of the parameters that have had a gradient

    def state_dict(self) -> dict[str, Any]:
        """The layout is that of `torch.optim.Adam`."""
        indices = {parameter: index for index, parameter in enumerate(self._parameters)}
        return {
            "state": {indices[parameter]: moments for parameter, moments in self._moments.items()},
            "param_groups": [
                group | {"params": [indices[each] for each in group["params"]]} for group in self._groups
            ],
        }

    def load_state_dict(self, state: Mapping[str, Any], reset_parameters: Iterable[Tensor] = ()) -> None:
        """Restore Adam's moments, except those of `reset_parameters`. Hyperparameters are not restored."""
        check_keys(state, {"state", "param_groups"})
        sizes, expected_sizes = (
            [len(group["params"]) for group in each] for each in (state["param_groups"], self._groups)
        )
        if sizes != expected_sizes:
            raise ValueError(f"Adam's parameter groups have the sizes {sizes}; expected {expected_sizes}")
        self._moments, skipped = {}, set(reset_parameters)
        for index, stored in state["state"].items():
            if self._parameters[index] in skipped:
                continue
            check_keys(stored, set(_MOMENT_NAMES))
            for name, tensor in self._get_moments(self._parameters[index]).items():
                if stored[name].shape != tensor.shape:
                    shape, expected_shape = list(stored[name].shape), list(tensor.shape)
                    raise ValueError(f"Adam's state {index} has shape {shape}; expected {expected_shape}")
                tensor.copy_(stored[name])

    def set_learning_rate(self, learning_rate: float) -> None:
        self._groups = [
            {"eps": self._epsilon} | group for group in self._network.get_parameter_groups(learning_rate)
        ]

    def step(self, loss: Tensor, prefix: str = "", extra_inputs: Sequence[Tensor] = ()) -> None:
        """Update the parameters whose names start with `prefix`. On DivergenceError none has changed."""
        self.apply_gradients(loss.item(), self.compute_gradients(loss, prefix, extra_inputs).item())

    def compute_gradients(
        self, loss: Tensor, prefix: str = "", extra_inputs: Sequence[Tensor] = ()
    ) -> Tensor:
        """Set the clipped gradients, and return their norm before clipping. It never waits for a GPU.

        `extra_inputs` also get their gradients, which are not clipped.
        """
        parameters = [each for name, each in self._network.named_parameters() if name.startswith(prefix)]
        self._network.zero_grad()
        loss.backward(inputs=[*parameters, *extra_inputs])  # type: ignore[no-untyped-call]
        return torch.nn.utils.clip_grad_norm_(parameters, self._max_grad_norm)

    def apply_gradients(self, loss: float, gradient_norm: float) -> None:
        if not math.isfinite(loss + gradient_norm):
            raise DivergenceError(f"the loss is {loss} and the gradient norm is {gradient_norm}")
        for group in self._groups:
            self._update_group(group)

    @torch.no_grad()
    def _update_group(self, group: Mapping[str, Any]) -> None:
        parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
        steps, means, squares = (
            [self._get_moments(each)[name] for each in parameters] for name in _MOMENT_NAMES
        )
        gradients = [parameter.grad for parameter in parameters]
        adam(
            parameters,
            gradients,
            means,
            squares,
            [],
            steps,
            fused=True,
            lr=group["lr"],
            eps=group["eps"],
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            maximize=False,
        )

    def _get_moments(self, parameter: Tensor) -> dict[str, Tensor]:
        if parameter not in self._moments:
            tensors = parameter.new_zeros(()), torch.zeros_like(parameter), torch.zeros_like(parameter)
            self._moments[parameter] = dict(zip(_MOMENT_NAMES, tensors, strict=True))
        return self._moments[parameter]


def check_keys(state: Mapping[str, Any], expected: set[str]) -> None:
    if state.keys() != expected:
        missing, unknown = sorted(expected - state.keys()), sorted(state.keys() - expected)
        raise ValueError(f"missing keys {missing}, unknown keys {unknown}")


def update_ema(average: nn.Module, online: nn.Module, history_length: float, max_window: int = 100) -> None:
    """Update an exponential moving average whose window is 1 + `history_length` updates, up to `max_window`.

    The average is a better policy than the noisy online weights.
    """
    decay = 1 - 1 / min(max_window, 1 + history_length)
    update = get_ema_multi_avg_fn(decay)  # type: ignore[no-untyped-call]
    update(list(average.state_dict().values()), list(online.state_dict().values()), None)
