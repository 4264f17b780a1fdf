"""The part of an env that every user of an emulator shares: action indices in, stacked observations out."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from pyagent.emulator.client import Emulator
from pyagent.emulator.protocol import StepResponse, pack_input
from pyagent.envs.config import EnvConfig
from pyagent.envs.named_states import play_to_state
from pyagent.envs.seat import EnvState
from pyagent.envs.starts import play_to_start
from pyagent.errors import InputError
from pyagent.movie import Chunk
from pyagent.video.grid import FrameFormat
from pyagent.video.observations import (
    ScreenshotObservationBuilder,
    VideoObservationBuilder,
    create_observation_builder,
)
from pyagent.video.rooms import Rooms


class EnvGroup(NamedTuple):
    """Env cores of one game, and the inputs from power-on to their initial state, unless it is named."""

    env_cores: list[EnvCore]
    boot_chunks: list[Chunk]


class EnvCore:
    """Each `send_*` is followed by one `receive`, so that several emulators can run concurrently."""

    def __init__(self, emulator: Emulator, config: EnvConfig) -> None:
        self.emulator = emulator
        game = emulator.game
        self.actions = game.all_actions if config.full_action_space else game.actions
        self.inputs = [pack_input(bytes.fromhex(action.keys), config.frameskip) for action in self.actions]
        frame_format = config.get_frame_format(game.observation_version)
        self._builder = create_observation_builder(emulator, config.obs_type, frame_format)
        self.observation = np.zeros((config.frame_stack or 1, *self._builder.shape), np.uint8)
        self.response = StepResponse(*[memoryview(b"")] * 4)  # the one that `observation` ends with
        self._is_stacked = config.frame_stack is not None
        # Set only if rooms are detected from the frame.
        self._get_background: Callable[[], NDArray[np.uint8]] | None = None
        if game.rooms == "picture":
            if isinstance(self._builder, VideoObservationBuilder):
                self._get_background = self._builder.render_background
            else:
                self._get_background = VideoObservationBuilder(emulator, "background").capture_frame
        # Version 2 records line interrupts, which an env that never renders would pay for.
        render_format = FrameFormat(frame_format.version if config.render_mode else 1)
        self._rgb_builder = (
            ScreenshotObservationBuilder(emulator, "rgb")
            if self._builder.source == ScreenshotObservationBuilder.source
            else VideoObservationBuilder(emulator, "rgb", render_format)
        )
        self._room_detector = Rooms()
        self._room = 0  # as last sent to the plugin
        self._is_stack_empty = True
        # From `send_reset` to `receive`. It applies only on success, so a refused state changes nothing.
        self._pending_rooms: bytes | None = None
        emulator.configure(
            observe=self._builder.source,
            sticky=config.repeat_action_probability,
            max_steps=config.max_steps,
            stuck_steps=config.stuck_steps,
            start_wait=config.noop_max,
            random_start=config.uses_random_start(game),
            end_on_death=config.terminal_on_life_loss or config.stage is not None,
            end_on_stage=config.stage is not None,
            weights=config.rewards,
        )

    def encode_action(self, action: Any) -> bytes:
        try:
            index = operator.index(action)
        except TypeError:
            index = -1
        if not 0 <= index < len(self.inputs):
            raise InputError(f"expected an action from 0 to {len(self.inputs) - 1}, got {action!r}")
        return self.inputs[index]

    def send_step(self, action: SupportsIndex) -> None:
        self.emulator.send_step(self.encode_action(action))

    def run_step(self, inputs: bytes) -> StepResponse:
        self.emulator.send_step(inputs)
        return self.receive()

    def send_reset(self, seed: int, state: EnvState | None = None, *, wait: bool | None = None) -> None:
        """By default, an episode begins with a random wait only if `state` is None."""
        machine = b"" if state is None else require_env_state(state).machine
        self.emulator.send_reset(seed, wait=state is None if wait is None else wait, state=machine)
        self._pending_rooms = state.rooms if state else b""

    def receive(self) -> StepResponse:
        """Wait for the response, and replace `observation` with a new stack that ends with its frame."""
        rooms, self._pending_rooms = self._pending_rooms, None
        response = self.emulator.receive()
        if rooms is not None:
            self._reset_history(rooms)
        self._push_frame(response)
        if self._get_background:
            room = max(0, self._room_detector.see(self._get_background()))
            if room != self._room:
                self.emulator.set_room(room)
                self._room = room
        return response

    def copy_observation(self) -> NDArray[np.uint8]:
        """Return `observation` as an env shows it: without the stack's axis if `frame_stack` is None."""
        return (self.observation if self._is_stacked else self.observation[0]).copy()

    def render(self) -> NDArray[np.uint8]:
        """Return the current frame in RGB, shaped (212, 256, 3)."""
        return self._rgb_builder.capture_frame()

    def clone(self) -> EnvState:
        rooms = self._room_detector.dump() if self._get_background else b""
        return EnvState(self.emulator.clone(), self.observation.copy(), rooms)

    def restore(self, state: EnvState) -> StepResponse:
        response = self.emulator.restore(require_env_state(state).machine)
        self._pending_rooms = None
        self._reset_history(state.rooms)
        self._push_frame(response)
        if state.stack is not None and state.stack.shape == self.observation.shape:
            self.observation = state.stack.copy()
        return response

    def _push_frame(self, response: StepResponse) -> None:
        stack = np.empty_like(self.observation)
        self._builder.build_observation(response.observed, stack[-1])
        stack[:-1] = stack[-1] if self._is_stack_empty else self.observation[1:]
        self.observation, self.response = stack, response
        self._is_stack_empty = False

    def _reset_history(self, rooms: bytes) -> None:
        """Empty the frame stack, and load the room detector from `rooms`."""
        self._is_stack_empty = True
        if self._get_background:
            self._room_detector = Rooms.load(rooms) if rooms else Rooms()
            self._room = -1


def open_env_group(
    config: EnvConfig, count: int, needs_full_action_space: Callable[[Emulator], bool] | None = None
) -> EnvGroup:
    """Start `count` emulators. The first boots to the initial state, and the others restore its state.

    `needs_full_action_space` chooses the action set, or raises to refuse the game.
    """
    emulators = Emulator.launch_many(config.setup, count)
    try:
        first = emulators[0]
        if not config.game and first.game.roms and config.expected_game:
            _check_rom(first, config)
        if needs_full_action_space:
            config = config.model_copy(update={"full_action_space": needs_full_action_space(first)})
        # Before the boot, so that the renderer runs during it if the game is observed through screenshots.
        env_cores = [EnvCore(emulator, config) for emulator in emulators]
        boot_chunks = []
        if config.state is None:
            boot_chunks = play_to_start(first, config.stage, config.route)
        else:
            play_to_state(first, config.state)
        initial_state = first.clone() if count > 1 else b""
        for emulator in emulators:
            if emulator is not first:
                emulator.restore(initial_state)
            emulator.set_initial_state()
        return EnvGroup(env_cores, boot_chunks)
    except BaseException:
        for emulator in emulators:
            emulator.close()
        raise


def require_env_state(state: object) -> EnvState:
    if not isinstance(state, EnvState):
        raise InputError(f"expected a state from clone_state(), got {type(state).__name__}")
    return state


def _check_rom(emulator: Emulator, config: EnvConfig) -> None:
    game = emulator.game
    if emulator.rom_sha1 in game.roms:
        return
    if config.rom is None:
        raise InputError(f"{game.title} is not bundled: pass your own copy as rom=...")
    raise InputError(
        f"{config.rom} is not {game.title}: its SHA-1 is {emulator.rom_sha1[:8]}, and the game file lists "
        f"{', '.join(sha1[:8] for sha1 in game.roms)}. To use it anyway, pass game={game.name!r}."
    )
