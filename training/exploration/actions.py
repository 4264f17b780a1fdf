"""Random inputs in which directions are held and buttons are pressed repeatedly."""

import random
from collections.abc import Callable, Sequence
from itertools import accumulate

from pyagent.emulator.game import Action
from pyagent.emulator.protocol import INPUT, NO_KEYS, pack_input
from pyagent.envs.config import DEFAULT_FRAMESKIP
from training.config.search import RandomRolloutConfig

_CURSOR_ROW, _CURSOR_MASK, _DOWN_MASK = 8, 0xF0, 0x40
_DEFAULT_CONFIG = RandomRolloutConfig()


def _mask_cursor_keys(keys: bytes, mask: int = _CURSOR_MASK) -> bytes:
    return bytes(row & mask if index == _CURSOR_ROW else 0 for index, row in enumerate(keys))


def sample_log_uniform(generator: random.Random, low: int, high: int) -> int:
    """Both bounds are inclusive."""
    return int(low * ((high + 1) / low) ** generator.random())


class RandomActionSampler:
    def __init__(
        self,
        actions: Sequence[Action],
        generator: random.Random,
        config: RandomRolloutConfig = _DEFAULT_CONFIG,
    ) -> None:
        self._generator = generator
        self._max_hold_steps = config.max_hold_steps
        self._concentration = config.action_concentration
        matrices = [bytes.fromhex(action.keys) for action in actions]
        idle = NO_KEYS if NO_KEYS in matrices else matrices[0]
        self._holds = []
        for pressed in matrices:
            # Many games react only to a new press, so buttons are released while the direction is held.
            released = _mask_cursor_keys(pressed) if _mask_cursor_keys(pressed) in matrices else idle
            self._holds.append(
                [
                    pack_input(
                        released if step % config.button_period_steps else pressed, DEFAULT_FRAMESKIP, 0
                    )
                    for step in range(config.max_hold_steps)
                ]
            )
        waits = [keys for keys in matrices if keys == _mask_cursor_keys(keys, _DOWN_MASK)] or [idle]
        self._waits = [pack_input(keys, DEFAULT_FRAMESKIP, 0) for keys in waits]

    def sample_action_weights(self, inherited: bytes = b"") -> bytes:
        """Return a relative weight for each action: `inherited` if it has one for each, or a new sample."""
        if len(inherited) == len(self._holds) and any(inherited):
            return inherited
        if not self._concentration:
            return b""
        samples = [self._generator.gammavariate(self._concentration, 1) for _ in self._holds]
        scale = 254 / (max(samples) or 1)
        return bytes(1 + round(scale * sample) for sample in samples)

    def sample_wait(self, step_count: int) -> bytes:
        """Return `step_count` inputs of standing or of crouching."""
        return self._generator.choice(self._waits) * step_count

    def sample_inputs(
        self,
        step_count: int,
        action_weights: bytes = b"",
        sample_macro: Callable[[], bytes] = bytes,
    ) -> bytes:
        """Return `step_count` random inputs.

        Empty `action_weights` are uniform. A non-empty result of `sample_macro` replaces a hold.
        """
        generator, size = self._generator, step_count * INPUT.itemsize
        cumulative = list(accumulate(action_weights)) or None
        inputs = b""
        while len(inputs) < size:
            (hold,) = generator.choices(self._holds, cum_weights=cumulative)
            inputs += sample_macro() or b"".join(hold[: generator.randint(1, self._max_hold_steps)])
        return inputs[:size]
