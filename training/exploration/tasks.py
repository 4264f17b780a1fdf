"""The task that a worker runs: replay to an entry, then play a rollout until its stop rule holds."""

import random
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyagent.emulator.client import Emulator
from pyagent.emulator.protocol import INPUT, NO_KEYS, pack_input
from pyagent.envs.config import DEFAULT_FRAMESKIP
from pyagent.state.cells import CellEncoder, hash_cells
from training.config.search import RandomRolloutConfig

_IDLE_INPUT = pack_input(NO_KEYS, DEFAULT_FRAMESKIP, 0)


class Guide(NamedTuple):
    """Replaces a rollout's random inputs, after its first `start_step`, by those of the player's cell."""

    inputs_by_cell: Mapping[int, bytes]
    start_step: int
    noise: float  # the probability of keeping the random inputs, at each decision
    max_noise_steps: int
    seed: int


class RolloutRequest(NamedTuple):
    inputs: bytes
    step_count: int  # inputs past this number are played only as extensions
    config: RandomRolloutConfig
    continue_after_death: bool = False
    stop_at_damage: bool = False
    known_cells: Mapping[int, int] | None = None  # the best first resource by cell key; None never extends
    guide: Guide | None = None


class ExplorationTask(NamedTuple):
    state: bytes | None  # None is power-on
    segments: list[bytes]  # inputs to replay; a state is saved after each
    remaining_inputs: bytes  # replayed after the segments, up to the rollout's start
    rollout: RolloutRequest | None = None


class ExplorationResult(NamedTuple):
    states: list[bytes]  # one for each segment
    inputs: bytes  # the rollout's inputs that were played
    records: NDArray[np.void]  # the rollout's start, then one for each input
    step_count: int  # emulated steps, including the replay


def run_task(emulator: Emulator, task: ExplorationTask) -> ExplorationResult:
    """The result depends only on `task`, not on what `emulator` ran before."""
    if task.state is None:
        emulator.power_on()
    emulator.configure(end_on_death=False, max_steps=0, stuck_steps=0)
    response = emulator.reset(0, wait=False, state=task.state) if task.state else None
    states = []
    for segment in task.segments:
        response = emulator.step(segment)
        states.append(emulator.clone())
    if task.remaining_inputs:
        response = emulator.step(task.remaining_inputs)
    if task.state is None and task.rollout:
        # The plugin stops at a death or at the goal only inside an episode.
        response = emulator.reset(0, wait=False, state=emulator.clone())
    batches = [emulator.codec.decode_records(response)[-1:]] if response else []
    played = _play_rollout(emulator, task.rollout, batches) if task.rollout else b""
    records = np.frombuffer(b"".join(batch.tobytes() for batch in batches), emulator.codec.dtype)
    step_count = sum(map(len, [*task.segments, task.remaining_inputs, played])) // INPUT.itemsize
    return ExplorationResult(states, played, records, step_count)


def _play_rollout(emulator: Emulator, request: RolloutRequest, batches: list[NDArray[np.void]]) -> bytes:
    """Append the records to `batches`, which holds that of the start, and return the inputs played."""
    game, config, known_cells = emulator.game, request.config, request.known_cells
    encoder, steady_column = CellEncoder(game), game.columns.index("steady")
    resource_column = game.columns.index(game.resources[0]) if game.resources else None
    played, limit = b"", request.step_count
    found: set[tuple[int, int]] = set()

    def play_batch(inputs: bytes) -> bool:
        """Return whether the episode continues."""
        nonlocal played
        batches.append(batch := emulator.codec.decode_records(emulator.step(inputs)))
        played += inputs[: len(batch) * INPUT.itemsize]
        return not batch["status"][-1]

    def get_amounts(batch: NDArray[np.void]) -> list[int]:
        amounts: list[int] = batch["values"][:, resource_column or 0].tolist()
        return [0] * len(batch) if resource_column is None else amounts

    def select_guided_inputs(guide: Guide, random_inputs: bytes) -> bytes:
        if remaining_size := max(guide.start_step * INPUT.itemsize - len(played), 0):
            return random_inputs[:remaining_size]
        values = batches[-1]["values"][-1]
        if not values[steady_column]:
            return _IDLE_INPUT * 2
        # Inputs that changed nothing would do so again: a jump, for instance, needs a new key press.
        is_blocked = len(batches) > 1 and np.array_equal(values, batches[-2]["values"][-1])
        inputs = guide.inputs_by_cell.get(int(hash_cells(encoder.encode(values[None]))[0]))
        if not inputs or is_blocked or generator.random() < guide.noise:
            return random_inputs[: generator.randint(1, guide.max_noise_steps) * INPUT.itemsize]
        return inputs

    emulator.configure(end_on_death=not request.continue_after_death)
    generator = random.Random(request.guide.seed if request.guide else 0)
    batch_steps = config.batch_steps if request.stop_at_damage or known_cells is not None else limit
    while (start := len(played) // INPUT.itemsize) < limit:
        inputs = request.inputs[len(played) : min(start + batch_steps, limit) * INPUT.itemsize]
        if not play_batch(select_guided_inputs(request.guide, inputs) if request.guide else inputs):
            return played
        values, amounts = batches[-1]["values"], get_amounts(batches[-1])
        if request.stop_at_damage and min(amounts) < get_amounts(batches[-2])[-1]:
            return played
        if known_cells is not None:
            keys = hash_cells(encoder.encode(values)).tolist()
            for row in np.flatnonzero(values[:, steady_column]).tolist():
                key, amount = keys[row], amounts[row]
                if known_cells.get(key, amount - 1) < amount and (key, amount) not in found:
                    found.add((key, amount))
                    limit = max(limit, start + row + 1 + config.extension_steps)
            limit = min(limit, len(request.inputs) // INPUT.itemsize)
    for step_count in config.settle_steps:
        if batches[-1]["values"][-1, steady_column] or not play_batch(_IDLE_INPUT * step_count):
            break
    return played
