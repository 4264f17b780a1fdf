"""The names under which version 1 of policies and checkpoints stores what the code names differently."""

from typing import Any

from torch import nn

STORED_NAMES = {
    # Module attributes
    "adaptive_temperature": "boredom",
    "step_count": "lessons",
    "position_head": "sight",
    "memory_head": "recall",
    # Keys of `Distillation.state_dict`
    "online_network": "pupil",
    "optimizer": "optimiser",
    "update_count": "updates",
}
# Swapping in both directions makes a code name in a file an unknown key.
_SWAPPED_NAMES = STORED_NAMES | {stored: name for name, stored in STORED_NAMES.items()}


def swap_names(state: dict[str, Any], prefix: str = "") -> None:
    """Convert keys between code names and stored names, in place: the first component after `prefix`."""
    entries = [(key, state.pop(key)) for key in list(state) if key.startswith(prefix)]
    for key, value in entries:
        name, separator, suffix = key.removeprefix(prefix).partition(".")
        state[prefix + _SWAPPED_NAMES.get(name, name) + separator + suffix] = value


def use_stored_names(module: nn.Module) -> None:
    """Make `module.state_dict` write, and `module.load_state_dict` read, the stored names."""
    module.register_state_dict_post_hook(_swap_module_names)  # type: ignore[no-untyped-call]
    module.register_load_state_dict_pre_hook(_swap_module_names)  # type: ignore[no-untyped-call]


def _swap_module_names(_module: nn.Module, state: dict[str, Any], prefix: str, *_: object) -> None:
    swap_names(state, prefix)
