import json
import subprocess
import sys

import psutil
import pytest

from openmsx_plugin import KEEP_ROM, get_user_games_directory
from pyagent.emulator.client import Emulator, Setup
from pyagent.errors import PluginError
from pyagent.movie import Movie
from pyagent.video.observations import ScreenshotObservationBuilder
from tests.console.gui import (
    CATCH_ROM,
    TIMEOUT_SECONDS,
    focus_window,
    get_cursor_rows,
    verify_movie,
    wait_until,
    xdotool,
)


def read_human_steps(path):
    return get_cursor_rows(Movie.load(path), "person") if path.exists() and path.stat().st_size > 200 else []


def test_msxrl_record_saves_the_keyboard_from_power_on_until_the_window_closes(home, tmp_path):
    path = tmp_path / "demo.movie"
    command = [sys.executable, "-m", "pyagent", "record", path, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as agent:
        try:
            wait_until(path.exists, "the recording to begin")
            focus_window()
            xdotool("keydown", "Right", "sleep", 0.3, "key", "space", "sleep", 0.3, "keyup", "Right")
            wait_until(lambda: read_human_steps(path), "a chunk to be written")
            xdotool("key", "ctrl+Pause")
            result = json.loads(agent.communicate(timeout=TIMEOUT_SECONDS)[0])
        finally:
            for window in psutil.Process(agent.pid).children() if agent.poll() is None else ():
                window.kill()
            agent.kill()
    movie = verify_movie(path)
    assert result["cause"] == "openMSX was closed"
    assert movie.header.state is None
    assert movie.result.finished is False
    assert {0, 128, 129} == set(get_cursor_rows(movie, "person"))
    assert len(get_cursor_rows(movie, "person")) == result["steps"]


def test_a_joystick_is_recorded_as_keys_and_a_crash_leaves_a_movie_that_replays(open_gui, tmp_path):
    path = tmp_path / "stick.movie"
    gui = open_gui(KEEP_ROM)
    if "keyjoystick1" in gui("machine_info pluggable"):
        gui("plug joyporta keyjoystick1; set keyjoystick1.left J; set keyjoystick1.triga K")
    else:
        gui("plug joyporta msxjoystick1")
        gui("set msxjoystick1_config {LEFT {{keyb J} {keyb Keypad 4}} A {{keyb K}}}")
    gui("rl record stick.movie")
    gui.wait_steps(1)
    xdotool("keydown", "j", "keydown", "k")
    gui.wait_steps()
    xdotool("keyup", "j", "keyup", "k")
    # No joystick can be plugged into a test, so this runs what its first button is bound to.
    gui.wait_steps()
    gui('regexp {:\\s+(.*)} [bind -layer rl "joy1 button0 down"] -> script; eval $script')
    gui("set speed 400")
    wait_until(lambda: read_human_steps(path)[-1:] == [1], "the button to be written")
    gui.get_agents()[0].kill()
    gui.wait_for_session_end()
    movie = verify_movie(path)
    assert movie.result is None
    assert 17 in get_cursor_rows(movie, "person")


def test_a_recording_never_overwrites_a_file(tmp_path):
    (path := tmp_path / "mine.movie").write_text("precious")
    command = [sys.executable, "-m", "pyagent", "record", path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert (done.returncode, path.read_text()) == (1, "precious")
    assert "exists already" in done.stderr


def test_a_game_seen_through_the_renderer_looks_as_it_does_headless_with_no_overlay(open_gui, tmp_path):
    with (get_user_games_directory() / "catch.tcl").open("a") as file:
        file.write("picture -capture renderer\n")
    gui = open_gui(CATCH_ROM)
    settings = "list $gamma $deinterlace $minframeskip $maxframeskip"
    before = gui(settings)
    gui("set speed 400; rl record drawn.movie")
    gui.wait_steps(8)
    gui("rl stop")
    assert gui(settings) == before
    wait_until(lambda: not gui.get_agents(), "the agent to end")
    *title, played = Movie.load(tmp_path / "drawn.movie").chunks
    with Emulator.launch(Setup(rom=CATCH_ROM)) as emulator:
        if gui.get_major_version() >= 20:
            with pytest.raises(PluginError, match="only openMSX 18 and 19"):
                emulator.configure(observe="screenshot")
            assert played.decode_frames().any()
            return
        emulator.configure(observe="screenshot")
        builder = ScreenshotObservationBuilder(emulator, "grayscale")
        emulator.step(b"".join(chunk.inputs for chunk in title))
        for packed, seen in zip(played.split_inputs(), played.decode_frames(), strict=True):
            assert (builder.capture_frame() == seen).all()
            emulator.step(packed)
