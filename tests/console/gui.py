"""An openMSX in a real window, with a control connection for querying its state."""

import html
import queue
import re
import subprocess
import threading
import time
from pathlib import Path

import psutil
from msxrl_benchmarks.soak.target import is_running

from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.process import find_openmsx
from pyagent.movie import Movie
from pyagent.movies.replay import go_to_movie_start, verify_checksum
from pyagent.video.observations import VideoObservationBuilder
from tests.pyagent.video.renderer import program

TIMEOUT_SECONDS = 60  # seconds
ROOT = Path(__file__).parents[2]
CATCH_ROM = ROOT / "cartridge" / "catch" / "catch.rom"
CATCH_GAME = ROOT / "examples" / "catch.tcl"


class TclError(Exception):
    pass


def wait_until(condition, what):
    end = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < end, f"timed out waiting for {what}"
        time.sleep(0.03)
    return result


def xdotool(*words):
    command = [program("xdotool"), *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS).stdout


def focus_window():
    window = wait_until(lambda: xdotool("search", "--onlyvisible", "--class", "openmsx").split(), "a window")[
        -1
    ]
    xdotool("windowfocus", "--sync", window)


class GuiEmulator:
    def __init__(self, rom, machine="C-BIOS_MSX2_JP"):
        command = [
            find_openmsx(),
            "-machine",
            machine,
            "-control",
            "stdio",
            *(["-cart", rom] if rom else []),
        ]
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            encoding="utf-8",
        )
        self.messages = []
        self._replies = queue.Queue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        self.process.stdin.write("<openmsx-control>")
        self("set save_settings_on_exit off; set sound_driver null; set scale_factor 2")
        self("set renderer [lindex [lsearch -all -inline [lindex [openmsx_info setting renderer] 2] SDL*] 0]")
        self("set maxframeskip 8; set minframeskip 3; set power on")
        focus_window()

    def __call__(self, script):
        self.process.stdin.write(f"<command>{html.escape(script, quote=False)}</command>\n")
        self.process.stdin.flush()
        result, text = self._replies.get(timeout=TIMEOUT_SECONDS)
        if result != "ok":
            raise TclError(text)
        return text

    def get_major_version(self):
        return int(re.search(r"\d+", self("openmsx_info version"))[0])

    def get_step_count(self):
        found = re.search(r"(\d+) steps", self("rl status"))
        return int(found[1]) if found else 0

    def wait_steps(self, count=3):
        target = self.get_step_count() + count

        def reached():
            assert "The session has ended" not in (status := self("rl status")), status
            return self.get_step_count() >= target

        wait_until(reached, "steps to be played")

    def wait_for_session_end(self):
        wait_until(lambda: "The session has ended" in self("rl status"), "the session to end")
        return self("rl status")

    def run_for(self, seconds):
        target = float(self("machine_info time")) + seconds
        wait_until(lambda: float(self("machine_info time")) > target, "emulated time to pass")

    def toggle_console(self):
        before = self("set console")
        xdotool("key", "F10")
        wait_until(lambda: self("set console") != before, "the console to toggle")
        self.run_for(1)  # the GUI moves the keyboard focus over several rendered frames
        if before == "true":
            focus_window()  # the GUI's console can be a separate window, and Xvfb has no window manager

    def get_pressed_rows(self):
        return [row for row in range(11) if self(f"debug read keymatrix {row}") != "255"]

    def get_agents(self):
        return list(filter(is_running, psutil.Process(self.process.pid).children()))

    def close(self):
        for agent in self.get_agents() if self.process.poll() is None else ():
            agent.kill()
        self.process.terminate()
        try:
            self.process.wait(10)
        finally:
            self.process.kill()
            self._reader.join(TIMEOUT_SECONDS)
            self.process.stdin.close()
            self.process.stdout.close()

    def _read(self):
        text = ""
        for line in self.process.stdout:
            text += line
            if found := re.search(r'<(reply|log) \w+="(\w+)">(.*?)</\1>', text, re.DOTALL):
                kind, result, body = found.groups()
                text = text[found.end() :]
                if kind == "log":
                    self.messages.append(html.unescape(body))
                else:
                    self._replies.put((result, html.unescape(body).strip()))


def verify_movie(path, rom=None):
    """The movie, once a headless emulator has matched its every checksum and stored picture."""
    movie = Movie.load(path)
    with Emulator.launch(Setup(rom=rom, machine=movie.header.machine)) as emulator:
        builder = VideoObservationBuilder(emulator, "grayscale")
        go_to_movie_start(emulator, movie.header, trust_state=True)
        for chunk in movie.chunks:
            if chunk.player in ("title", "wait"):
                emulator.step(chunk.inputs)
            else:
                for packed, seen in zip(chunk.split_inputs(), chunk.decode_frames(), strict=True):
                    assert (builder.capture_frame() == seen).all()
                    emulator.step(packed)
            verify_checksum(emulator, movie.header, chunk)
    return movie


def get_cursor_rows(movie, player):
    """For each of this player's steps, the keyboard's row 8: Space 1, Left 16, Up 32, Down 64, Right 128."""
    return [packed[8] for chunk in movie.chunks if chunk.player == player for packed in chunk.split_inputs()]
