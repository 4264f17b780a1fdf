"""A policy file: one ONNX model, with metadata that says what it was trained on."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pyagent.emulator.client import Emulator
from pyagent.emulator.game import Action, Game
from pyagent.errors import InputError, format_validation_error
from pyagent.files import read_limited
from pyagent.movie import Name, Player
from pyagent.video.grid import OBSERVATION_VERSIONS

VERSION = 1
METADATA_KEY = "openmsx-rl"
MAX_BYTES = 256 << 20
FRAME_STACK = 4
MAX_GOALS = 512
MAX_MEMORY = 4096
# Precedes the frames' contract in the observation of a policy that plays from game state.
STATE_CONTRACT_PREFIX = "game state 1, "

type Floats = NDArray[np.float32]
type Observations = Mapping[str, NDArray[Any]]


class _VersionedMetadata(BaseModel):
    model_config = ConfigDict(frozen=True)

    version: int = VERSION


class PolicyMetadata(_VersionedMetadata):
    game: Name
    rom_sha1: Name
    machine: Name
    frame_rate: int
    frameskip: int = Field(ge=1, le=250)
    actions: tuple[Action, ...]
    observation: str  # see `get_observation_contract`
    steps: int = 0  # of training

    @classmethod
    def from_emulator(
        cls, emulator: Emulator, frameskip: int, actions: tuple[Action, ...], observation_version: int = 1
    ) -> Self:
        """`emulator` must have started the game, which can set its frame rate."""
        return cls(
            game=emulator.game.name,
            rom_sha1=emulator.rom_sha1,
            machine=emulator.machine,
            frame_rate=emulator.get_status().frame_rate,
            frameskip=frameskip,
            actions=actions,
            observation=get_observation_contract(emulator.game, observation_version),
        )

    @property
    def observation_version(self) -> int:
        return parse_observation_version(self.observation)

    @property
    def plays_from_state(self) -> bool:
        return self.observation.startswith(STATE_CONTRACT_PREFIX)

    @property
    def player(self) -> Player:
        """The label of the policy's steps in a movie."""
        return "state_policy" if self.plays_from_state else "policy"

    def uses_full_action_space(self, emulator: Emulator) -> bool:
        """Return whether the policy uses `all_actions`. Raises if it is incompatible with the game."""
        game = emulator.game
        if self.rom_sha1 != emulator.rom_sha1 and not {self.rom_sha1, emulator.rom_sha1} <= set(game.roms):
            raise InputError(
                f"the policy was trained on {self.game} (SHA-1 {self.rom_sha1[:8]}), but the ROM has "
                f"SHA-1 {emulator.rom_sha1[:8]}. Name the right one with --rom."
            )
        contract = get_observation_contract(game, self.observation_version)
        if self.observation.removeprefix(STATE_CONTRACT_PREFIX) != contract:
            raise InputError(
                f"the policy's observation is {self.observation!r}, but the game's is {contract!r}"
            )
        keys = [action.keys for action in self.actions]
        for full, actions in enumerate((game.actions, game.all_actions)):
            if keys == [action.keys for action in actions]:
                return bool(full)
        expected, actual = (
            " ".join(action.name for action in group) for group in (self.actions, game.actions)
        )
        raise InputError(
            f"the policy's actions ({expected}) are not the keys of the game file {game.name} ({actual}). "
            f"It was trained with the game file {self.game}: name that with --game."
        )

    def get_frame_rate_warning(self, emulator: Emulator) -> str | None:
        if (rate := emulator.get_status().frame_rate) == self.frame_rate:
            return None
        return (
            f"This policy was trained at {self.frame_rate} Hz and this machine runs at {rate} Hz, so it may "
            f"play worse. To train for it: msxrl train --machine {emulator.machine}"
        )


def get_observation_contract(game: Game, version: int) -> str:
    source = "renderer" if game.capture == "renderer" else f"{game.sprites} sprites"
    return f"grey {FRAME_STACK}x84x84, version {version}, {source}"


def parse_observation_version(contract: str) -> int:
    """Return the version that `contract` names, or the latest if it names no known one."""
    known = (version for version in OBSERVATION_VERSIONS if f", version {version}," in contract)
    return next(known, OBSERVATION_VERSIONS[-1])


class PolicyOutput(NamedTuple):
    logits: Floats  # (batch, actions)
    value: Floats  # (batch,)
    state: Floats  # (batch, rows, hidden_size): the LSTM's hidden and cell state, then other rows


class Policy:
    def __init__(self, model: bytes, name: str = "the policy") -> None:
        options = onnxruntime.SessionOptions()
        # Batches are small, and the other cores have emulators to run.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        # A model could otherwise name any file as its weights.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
        try:
            self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors have no base class of their own
            raise InputError(f"{name} is not an ONNX model that can be run: {error}") from error
        self.properties: Mapping[str, str] = self._session.get_modelmeta().custom_metadata_map
        self.metadata = _parse_metadata(self.properties, name)
        shapes = {node.name: node.shape for node in self._session.get_inputs()}
        if not {"previous_action", "state"} <= shapes.keys():
            raise InputError(f"{name} lacks the inputs previous_action and state")
        self.inputs = tuple(shapes.keys() - {"previous_action", "state", "goal"})
        self.takes_goals = "goal" in shapes
        self._state_shape = shapes["state"][1:]
        if (
            not all(size in range(MAX_MEMORY + 1) for size in self._state_shape)
            or len(self._state_shape) != 2
        ):
            raise InputError(
                f"{name} has a state of shape {shapes['state']}; expected (B, m, n), each up to {MAX_MEMORY}"
            )

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(read_limited(path.expanduser(), "policy", MAX_BYTES), str(path))

    def create_initial_state(self, batch: int) -> Floats:
        return np.zeros((batch, *self._state_shape), np.float32)

    def run(
        self, observations: Observations, previous_action: NDArray[np.int64], state: Floats
    ) -> PolicyOutput:
        """Without a "goal" among the observations, a goal-conditioned policy gets 0, the stage's exit."""
        feed = {name: observations[name] for name in self.inputs}
        if self.takes_goals:
            feed["goal"] = observations.get("goal", np.zeros_like(previous_action))
        return PolicyOutput(
            *self._session.run(None, {**feed, "previous_action": previous_action, "state": state})
        )


def sample_actions(logits: Floats, uniforms: NDArray[np.float64]) -> tuple[NDArray[np.int64], Floats]:
    """Return an action for each row, and its log probability. `uniforms` holds a draw from [0, 1) a row."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    cumulative = np.exp(shifted).cumsum(axis=1)
    total = cumulative[:, -1]
    actions = (cumulative[:, :-1] <= (uniforms * total)[:, None]).sum(axis=1, dtype=np.int64)
    return actions, shifted[np.arange(len(actions)), actions] - np.log(total)


def _parse_metadata(properties: Mapping[str, str], name: str) -> PolicyMetadata:
    if METADATA_KEY not in properties:
        raise InputError(
            f"{name} is an ONNX model, but not an openmsx-rl policy: it has no {METADATA_KEY} metadata"
        )
    try:
        if (version := _VersionedMetadata.model_validate_json(properties[METADATA_KEY]).version) != VERSION:
            raise InputError(f"{name} has format {version}, and this openmsx-rl reads {VERSION}")
        return PolicyMetadata.model_validate_json(properties[METADATA_KEY])
    except ValidationError as error:
        raise InputError(f"{name} has damaged metadata: {format_validation_error(error)}") from error
