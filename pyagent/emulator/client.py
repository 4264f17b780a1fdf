"""The client of one emulator, with a method for each verb of docs/protocol.md."""

import json
import struct
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import openmsx_plugin
from pyagent.emulator.connection import Connection, PrivateContext
from pyagent.emulator.game import Game
from pyagent.emulator.process import EmulatorProcess
from pyagent.emulator.protocol import INPUT, Codec, StepResponse, pack_ranges
from pyagent.emulator.rom import Rom, open_rom
from pyagent.errors import EmulatorLost, InputError
from pyagent.system import get_thread_ids

# Timeouts, in seconds.
_START_TIMEOUT = 30.0
_REPLY_TIMEOUT = 5.0
_TIMEOUT_PER_FRAME = 0.005  # a frame takes 0.1 ms on an idle core


@dataclass(frozen=True, kw_only=True)
class Setup:
    """The ROM, game file, machine and openMSX program to run."""

    rom: Path | None = None
    """A cartridge image, plain, zipped or gzipped. The default is Keep, the bundled game."""
    game: str | None = None
    """A game's name or a game file, if the ROM's hash does not identify it."""
    machine: str | None = None
    """Any MSX that your openMSX can run. The default is the game file's."""
    openmsx: Path | None = None
    """The openMSX program, if it is not $MSXRL_OPENMSX or on the PATH."""


def open_setup_rom(setup: Setup) -> Rom:
    """With no `rom`, open the bundled one that `game` names, or else Keep."""
    bundled = openmsx_plugin.list_bundled_roms().get((setup.game or "").lower(), openmsx_plugin.KEEP_ROM)
    return open_rom(Path(setup.rom or bundled))


def build_game_variables(setup: Setup) -> dict[str, str]:
    """Return the game and the machine as the `variables` of an `EmulatorProcess`."""
    return {"GAME": str(Path(setup.game).expanduser()) if setup.game else "", "MACHINE": setup.machine or ""}


class EmulatorStatus(NamedTuple):
    frame_rate: int
    frames: int  # since power-on
    checksum: int  # CRC-32 of the memory from 0xC000 up


class Emulator:
    """`send_*` and `receive` let several emulators run concurrently. The other methods block."""

    def __init__(
        self, connection: Connection, hello: Mapping[str, Any], process: EmulatorProcess | None = None
    ) -> None:
        self.connection = connection
        self.process = process
        self.game = Game.model_validate(hello["game"])
        self.machine: str = hello["machine"]
        self.version: str = hello["openmsx"]
        self.rom_sha1: str = hello["rom"]
        self.msx1: bool = hello["msx1"]
        self.vdp: str = hello["vdp"]
        self.vram_bytes: int = hello["vram_bytes"]
        self.game_file = Path(hello["game_file"])
        self.codec = Codec(self.game)
        self._timeout = _REPLY_TIMEOUT

    @classmethod
    def launch(cls, setup: Setup) -> Self:
        return cls.launch_many(setup, 1)[0]

    @classmethod
    def launch_many(cls, setup: Setup, count: int) -> list[Self]:
        """Start `count` headless emulators concurrently."""
        rom, script = open_setup_rom(setup), openmsx_plugin.TCL_DIRECTORY / "headless.tcl"
        with ExitStack() as stack:
            started, context = [], PrivateContext(count)
            for _ in range(count):
                connection = Connection(context)
                stack.callback(connection.close)
                variables = {
                    "PORT": connection.port,
                    "SECRET": connection.secret,
                    **build_game_variables(setup),
                }
                process = EmulatorProcess(setup.openmsx, script, variables, rom=rom, headless=True)
                stack.callback(process.close)
                connection.get_exit_reason = process.get_exit_reason
                started.append((connection, process))
            timeout = _REPLY_TIMEOUT * 2 + count
            emulators = [
                cls(connection, connection.handshake(timeout), process) for connection, process in started
            ]
            stack.pop_all()
        return emulators

    @property
    def thread_ids(self) -> set[int]:
        """The ids of the threads that serve only this headless emulator and those launched with it."""
        return self.connection.thread_ids | (get_thread_ids(self.process.pid) if self.process else set())

    def configure(self, *, weights: Mapping[str, float] | None = None, **settings: float | str) -> None:
        """Change the named settings of docs/protocol.md. The others keep their values."""
        if unknown := set(weights or ()) - set(self.game.weights):
            raise InputError(
                f"unknown reward {min(unknown)!r}; expected one of: {', '.join(self.game.weights)}"
            )
        words = [
            f"{name} {int(value) if isinstance(value, bool) else value}" for name, value in settings.items()
        ]
        weight_words = [f"{name} {float(weight)}" for name, weight in (weights or {}).items()]
        words.append("weights {" + " ".join(weight_words) + "}")
        self._call(b"settings", " ".join(words).encode())

    def send_step(self, inputs: bytes) -> None:
        """`inputs` are packed as `protocol.INPUT`. The plugin stops early at the end of an episode."""
        self._timeout = _REPLY_TIMEOUT + _TIMEOUT_PER_FRAME * sum(inputs[11 :: INPUT.itemsize])
        self.connection.send(b"step", inputs)

    def send_reset(self, seed: int, *, wait: bool = True, state: bytes = b"") -> None:
        """Begin an episode from `state`, or else from the initial state, after a random wait if `wait`."""
        self._prepare_restore()
        self.connection.send(b"reset", struct.pack("<QB", seed, wait) + state)

    def receive(self) -> StepResponse:
        return self.codec.decode_response(self._reply(self._timeout))

    def step(self, inputs: bytes) -> StepResponse:
        self.send_step(inputs)
        return self.receive()

    def reset(self, seed: int, *, wait: bool = True, state: bytes = b"") -> StepResponse:
        self.send_reset(seed, wait=wait, state=state)
        return self.receive()

    def clone(self) -> bytes:
        return bytes(self._call(b"clone"))

    def restore(self, state: bytes) -> StepResponse:
        self._prepare_restore()
        return self.codec.decode_response(self._call(b"restore", state, self._timeout))

    def power_on(self) -> StepResponse:
        """Replace the machine with a new one at time zero, with no episode running."""
        if self.process:
            self.process.restore_rom_file()
        return self.codec.decode_response(self._call(b"power"))

    def start(self, seed: int | None = None) -> bytes:
        """Boot to the start of play, set that as the initial state, and return the boot inputs.

        `seed` draws the random waits of the game file's start script.
        """
        if self.process:
            self.process.restore_rom_file()
        payload = b"" if seed is None else struct.pack("<Q", seed)
        return bytes(self._call(b"start", payload, _START_TIMEOUT))

    def set_initial_state(self) -> None:
        """Make the current state the one that `reset` restores."""
        self._call(b"mark")

    def set_video_ranges(self, ranges: Sequence[tuple[int, int]]) -> memoryview:
        """Set the VRAM `ranges` to observe in the current screen layout, and return a new observation."""
        return self._call(b"view", pack_ranges(ranges))

    def read_video(self, ranges: Sequence[tuple[int, int]] = ()) -> memoryview:
        """Return the VDP's registers, its palette and the VRAM `ranges`."""
        return self._call(b"peek", pack_ranges(ranges))

    def read_splits(self) -> memoryview:
        """Return the bands of the frame that has just ended, if the "splits" setting is on."""
        return self._call(b"splits")

    def tag_vram(self, tag: bytes) -> int:
        """Replace the first 8 bytes of VRAM with `tag` until the next request, and return openMSX's pid."""
        return int.from_bytes(self._call(b"tag", bytes(byte ^ 0xFF for byte in tag)), "little")

    def capture_screenshot(self) -> memoryview:
        """Return the VDP's registers, then the renderer's PNG if the plugin is observing screenshots."""
        return self._call(b"shot")

    def set_room(self, room: int) -> None:
        self._call(b"room", struct.pack("<i", room))

    def get_status(self) -> EmulatorStatus:
        return EmulatorStatus(**json.loads(bytes(self._call(b"status"))))

    def close(self) -> None:
        if self.process:
            self.process.close()
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _prepare_restore(self) -> None:
        self._timeout = _REPLY_TIMEOUT * 2
        if self.process:
            self.connection.require_open()
            self.process.clear_log()

    def _call(self, verb: bytes, payload: bytes = b"", timeout: float = _REPLY_TIMEOUT) -> memoryview:
        self.connection.send(verb, payload)
        return self._reply(timeout)

    def _reply(self, timeout: float) -> memoryview:
        try:
            return self.connection.receive(timeout)
        except EmulatorLost:
            self.close()
            raise
