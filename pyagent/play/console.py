"""The verbs that the plugin adds in a window."""

import json
import struct
from collections.abc import Mapping
from typing import Any

from pyagent.emulator.client import Emulator
from pyagent.emulator.connection import Connection
from pyagent.emulator.protocol import INPUT, StepResponse
from pyagent.goals.goal_map import Goal

# A paused plugin sends a keepalive every second.
_KEEPALIVE_TIMEOUT = 5.0


class ConsoleEmulator(Emulator):
    """When the plugin ends the session, whichever call is waiting raises `SessionClosed`."""

    def __init__(self, connection: Connection, hello: Mapping[str, Any]) -> None:
        super().__init__(connection, hello)
        self.under_way: bool = hello["under_way"]
        # Of the latest `act`: whether the human had control, and the input with its sampled delay.
        self.is_human_step = False
        self.last_input = b""
        self.has_instruction = False
        self._is_act_pending = False

    def send_act(self, packed: bytes, value: float) -> None:
        """One step, in which the human's keys replace `packed` if they have control."""
        self._is_act_pending = True
        self.connection.send(b"act", packed + struct.pack("<f", value))

    def send_begin(self, seed: int) -> None:
        """Begins an episode on the machine as it is."""
        self.connection.send(b"begin", struct.pack("<Q", seed))

    def receive(self) -> StepResponse:
        reply = self._reply(_KEEPALIVE_TIMEOUT)
        if self._is_act_pending:
            self._is_act_pending = False
            self.is_human_step, self.has_instruction = bool(reply[0] & 1), bool(reply[0] & 2)
            self.last_input = bytes(reply[1 : 1 + INPUT.itemsize])
            reply = reply[1 + INPUT.itemsize :]
        return self.codec.decode_response(reply)

    def set_fast_forward(self, enabled: bool) -> None:
        self._call(b"hurry", bytes((enabled,)))

    def set_caption(self, text: str) -> None:
        self._call(b"caption", text.encode(errors="replace"))

    def pop_instruction(self) -> list[Goal]:
        """Return the goals queued by `rl tell`."""
        return [Goal(*each) for each in json.loads(bytes(self._call(b"told")))]

    def set_goal_caption(self, text: str) -> None:
        """The first call also enables `rl tell`."""
        self._call(b"goal", text.encode(errors="replace"))

    def show_message(self, text: str) -> None:
        self._call(b"say", text.encode(errors="replace"))

    def set_human_only(self) -> None:
        self._call(b"person")

    def end_session(self, cause: str) -> None:
        """End the session. The plugin replies with its close message."""
        self._call(b"bye", cause.encode(errors="replace"))
