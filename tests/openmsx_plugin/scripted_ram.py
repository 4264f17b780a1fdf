"""An openMSX whose RAM a test writes, frame by frame, for the real plugin to evaluate."""

import shlex
from pathlib import Path

import numpy as np

from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.process import find_openmsx
from pyagent.emulator.protocol import NO_KEYS, pack_input

SCRIPT = Path(__file__).with_suffix(".tcl")


class ScriptedRam:
    def __init__(self, directory):
        self._directory = directory
        self.program = directory / "openmsx"
        self.program.write_text(
            f"#!/bin/sh\nexport SCRIPTED_RAM_DIRECTORY={shlex.quote(str(directory))}\n"
            f'exec {shlex.quote(find_openmsx())} "$@" -script {shlex.quote(str(SCRIPT))}\n'
        )
        self.program.chmod(0o755)

    def launch(self, game):
        return Emulator.launch(Setup(game=str(game), openmsx=self.program))

    def write(self, frames):
        """`frames` holds, for each frame from power-on, a dict of the addresses that change."""
        lines = (" ".join(f"{address} {value}" for address, value in frame.items()) for frame in frames)
        (self._directory / "frames.txt").write_text("\n".join(lines))

    def play(self, emulator, frames, *, skip=1, begin=4):
        """Starts an episode at frame `begin`, and steps to its end or to the last frame."""
        self.write(frames)
        emulator.power_on()
        emulator.step(pack_input(NO_KEYS, 1, 0) * begin)
        first = emulator.reset(0, wait=False, state=emulator.clone())
        rest = emulator.step(pack_input(NO_KEYS, skip, 0) * ((len(frames) - 1 - begin) // skip))
        return EpisodeLog(emulator, [first, rest], begin, skip)


class EpisodeLog:
    """`episode["x"]` and `episode.rewards["key"]` have an entry for the start, then one for each step."""

    def __init__(self, emulator, reports, begin=0, skip=1):
        game = emulator.game
        records = np.concatenate([emulator.codec.decode_records(report) for report in reports])
        self._values = dict(zip(game.columns, records["values"].T, strict=True))
        self.rewards = dict(zip(game.weights, records["rewards"].T.astype(float), strict=True))
        self.frames = begin + skip * np.arange(len(records))
        self.rooms = int(records["rooms"][-1])
        self.status = int(records["status"][-1])
        self.reason = game.reasons[records["reason"][-1]]
        self.total = float(records["rewards"].sum())

    def __getitem__(self, name):
        return self._values[name]

    def get_changes(self, name):
        """(frame, new value) for each change of a variable."""
        values = self[name]
        return [(int(self.frames[i]), int(values[i])) for i in np.flatnonzero(np.diff(values)) + 1]

    def get_reward_frames(self, component):
        """The frames at which a component fired."""
        return self.frames[self.rewards[component] != 0].tolist()

    def get_rooms(self):
        return set(zip(self["stage"].tolist(), self["room"].tolist(), strict=True))

    def get_max_displacement(self):
        """The furthest move between two validated positions in a row, in one room and one life."""
        stage, room, deaths, x, y = (
            np.diff(self[name][self["playing"] == 1]) for name in ("stage", "room", "deaths", "x", "y")
        )
        return int(np.maximum(abs(x), abs(y))[(stage == 0) & (room == 0) & (deaths == 0)].max())
