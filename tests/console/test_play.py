import json
import re
import signal
import subprocess
import sys
from contextlib import closing, suppress

import numpy as np
import psutil
import pytest
from PIL import ImageGrab

from openmsx_plugin import KEEP_ROM, TCL_DIRECTORY
from pyagent.bundled import get_model_path
from pyagent.emulator.client import Setup
from pyagent.evaluation.runner import Evaluation
from pyagent.movie import Movie
from pyagent.policy import Policy
from tests.console.gui import (
    CATCH_ROM,
    TIMEOUT_SECONDS,
    TclError,
    get_cursor_rows,
    verify_movie,
    wait_until,
    xdotool,
)

MSXRL = [sys.executable, "-m", "pyagent"]
SETTINGS = "list [lmap name {pause throttle mute message_callback} {set ::$name}] [bind] [osd exists rl]"


def first_evaluation_episode(policy, setup, seed, steps):
    budget = iter(range(steps))
    with closing(Evaluation(Policy.load(policy), setup, 1)) as evaluation:
        return next(evaluation.play(1, seed, lambda: next(budget, None) is None))


def count_overlay_pixels(display):
    return int((np.asarray(ImageGrab.grab((0, 405, 640, 435), xdisplay=display)).min(axis=2) > 200).sum())


@pytest.mark.parametrize("player", ["policy", "state_policy"])
def test_a_seed_gives_the_same_episode_in_a_window_as_without(open_gui, keep_policy, tmp_path, player):
    keep_policy = keep_policy if player == "policy" else get_model_path("keep-state.onnx")
    gui = open_gui(KEEP_ROM)
    gui(f"set speed 400; rl play {{{keep_policy}}} -seed 7 -record seen.movie")
    gui.wait_steps(150)
    gui("rl stop")
    wait_until(lambda: not gui.get_agents(), "the agent to end")
    movie = verify_movie(tmp_path / "seen.movie")
    steps = len(get_cursor_rows(movie, player))
    _, headless = first_evaluation_episode(keep_policy, Setup(), 7, steps)
    assert len(set(get_cursor_rows(movie, player))) > (2 if player == "policy" else 1)
    assert movie.inputs == headless.inputs
    assert movie.chunks[-1].checksum == headless.chunks[-1].checksum


def test_a_user_types_the_command_takes_over_hands_back_and_stops(open_gui, keep_policy, tmp_path, display):
    (tmp_path / "p.onnx").write_bytes(keep_policy.read_bytes())
    gui = open_gui(KEEP_ROM)
    assert gui("namespace exists ::rl") == "0"
    gui.toggle_console()
    xdotool("type", "rl play p.onnx -record fix.movie")
    xdotool("key", "Return")
    wait_until(lambda: gui("namespace exists ::rl::session") == "1", "the command")
    gui.wait_steps()
    gui.toggle_console()
    assert re.search(
        r"p\.onnx: policy plays.*action \w+ +value .*lives \d.*last reward", gui("rl status"), re.S
    )

    wait_until(lambda: count_overlay_pixels(display) > 100, "the overlay")
    shown = count_overlay_pixels(display)
    ImageGrab.grab(xdisplay=display).save(tmp_path / "overlay.png")
    xdotool("key", "F8")
    wait_until(lambda: count_overlay_pixels(display) < shown / 2, "the overlay to go")

    xdotool("keydown", "Down")
    gui.wait_steps()
    xdotool("keyup", "Down", "key", "F6", "keydown", "Left")
    wait_until(
        lambda: "you play" in (status := gui("rl status")) and "action LEFT " in status, "the person's key"
    )
    xdotool("keyup", "Left", "key", "F6")
    wait_until(lambda: "policy plays" in gui("rl status"), "the policy to be back")
    gui.wait_steps()
    gui.toggle_console()
    xdotool("type", "rl stop")
    xdotool("key", "Return")
    assert gui.wait_for_session_end().startswith("Stopped")
    gui.toggle_console()
    assert re.search(r"99th percentile \d+\.\d+ ms", gui("rl status"))
    wait_until(lambda: not gui.get_agents(), "the agent to end")

    movie = verify_movie(tmp_path / "fix.movie")
    assert movie.chunks[-1].player == "policy"
    assert 16 in get_cursor_rows(movie, "person")
    xdotool("keydown", "Right")
    wait_until(lambda: gui.get_pressed_rows() == [8], "the keyboard to be the MSX's again")
    xdotool("keyup", "Right")


def test_whatever_goes_wrong_the_user_gets_the_game_back_as_it_was(open_gui, keep_policy, tmp_path):
    gui = open_gui(KEEP_ROM, install=False)
    gui(f"source {{{TCL_DIRECTORY / 'console' / 'rl.tcl'}}}")
    before = gui(SETTINGS)
    interruptions = {
        "The agent closed the connection": lambda: gui.get_agents()[0].kill(),
        "The agent timed out": lambda: gui.get_agents()[0].send_signal(signal.SIGSTOP),
        "Another state or machine was loaded": lambda: gui("savestate mid; loadstate mid"),
        "The machine was reset": lambda: gui("reset"),
        "The cartridge was changed": lambda: gui(f"carta {{{CATCH_ROM}}}"),
    }
    for number, (message, interrupt) in enumerate(interruptions.items()):
        gui(f"rl play {{{keep_policy}}} -record {number}.movie")
        gui.wait_steps()
        interrupt()
        assert gui.wait_for_session_end().startswith(message)
        assert any(each.startswith(message) for each in gui.messages)
        gui.run_for(0.1)
        assert gui.get_pressed_rows() == []
        assert gui(SETTINGS) == before
        assert gui("llength [list_machines]") == "1"
        for agent in gui.get_agents():
            with suppress(psutil.NoSuchProcess):  # it is ending
                agent.resume()
        wait_until(lambda: not gui.get_agents(), "the agent to end")
        verify_movie(tmp_path / f"{number}.movie")
    assert not list((tmp_path / "temp").glob("openmsx-rl*"))


def test_a_state_saved_in_mid_play_has_no_key_stuck(open_gui, keep_policy):
    gui = open_gui(KEEP_ROM)
    gui(f"rl play {{{keep_policy}}}")
    gui.wait_steps()
    save = (
        "expr {[debug read keymatrix 8] != 255 && [savestate mid] ne {x} && [debug read keymatrix 8] != 255}"
    )
    wait_until(lambda: gui(save) == "1", "a save while a key is held")
    gui("rl stop; loadstate mid")
    assert gui.get_pressed_rows() == []


def test_a_waiting_agent_is_joined_warns_of_50_hz_and_outlasts_a_pause(open_gui, keep_policy):
    gui = open_gui(KEEP_ROM, "C-BIOS_MSX2")
    # This machine runs at 50 Hz with C-BIOS 0.28 and at 60 Hz with 0.29, so the test sets the VDP's PAL bit.
    gui("""
        set throttle off
        proc start_game {} {
            if {[peek 0xD200] == 5 && ([peek 0xD203] & 8)} {
                debug write {VDP regs} 9 [expr {[debug read {VDP regs} 9] | 2}]
                return [set ::throttle on]
            }
            keymatrixdown 8 1
            after time 0.1 {keymatrixup 8 1; after time 0.3 start_game}
        }
        start_game
    """)
    wait_until(lambda: gui("set throttle") in ("on", "true"), "the game to start")
    command = [*MSXRL, "play", keep_policy, "--wait", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as agent:
        try:
            gui(agent.stderr.readline().partition("type: ")[2])
            gui.wait_steps()
            gui("set pause on")
            with pytest.raises(subprocess.TimeoutExpired):
                agent.wait(6)
            gui("set pause off")
            gui.wait_steps()
            gui("rl stop")
            result = json.loads(agent.communicate(timeout=TIMEOUT_SECONDS)[0])
        finally:
            agent.kill()
    assert result["cause"] == "stopped"
    assert result["steps"] >= 6
    assert 0 < result["latency_ms"]["median"] <= result["latency_ms"]["p99"]
    assert any("50 Hz" in each and "--machine C-BIOS_MSX2" in each for each in gui.messages)


def test_mistakes_get_a_message_and_change_nothing(open_gui, keep_policy):
    gui = open_gui(None)
    with pytest.raises(TclError, match="no cartridge"):
        gui("rl play")
    gui(f"carta {{{CATCH_ROM}}}; reset")
    for script, message in {
        "rl connect example.invalid:80/abc": "expected a loopback address",
        "rl play x.onnx -seed many": "expected a number",
        "rl play x.onnx -game nothing": "neither a game file nor a known game",
        "rl connect": "expected: rl connect ADDRESS",
    }.items():
        with pytest.raises(TclError, match=message):
            gui(script)
    gui("rl play {>gone.onnx}")
    assert re.match(r"Policy not found: /.*/>gone\.onnx", gui.wait_for_session_end())
    gui(f"rl play {{{keep_policy}}}")
    assert "trained on keep" in gui.wait_for_session_end()
    assert gui("set pause") == "false"


def test_msxrl_play_opens_a_window_and_plays_the_episode_that_eval_plays(home, catch_policy, tmp_path):
    command = [
        *MSXRL,
        "play",
        catch_policy,
        "--rom",
        CATCH_ROM,
        "--seed",
        "1",
        "--record",
        "m.movie",
        "--json",
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    played, movie = first_evaluation_episode(catch_policy, Setup(rom=CATCH_ROM), 1, 10_000)
    assert (result["reason"], result["steps"], result["reward"]) == ("game_over", played.steps, played.reward)
    recorded = Movie.load(tmp_path / "m.movie")
    assert (recorded.inputs, recorded.result) == (movie.inputs, movie.result)


def test_msxrl_play_names_a_machine_that_does_not_exist(home, catch_policy):
    command = [*MSXRL, "play", catch_policy, "--machine", "Nothing"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert done.returncode == 1
    assert 'openMSX has no machine "Nothing"' in done.stderr


def test_msxrl_play_says_so_when_there_is_no_screen(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    done = subprocess.run([*MSXRL, "play"], capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert done.returncode == 1 and "there is no screen" in done.stderr


def test_a_session_blocks_unmapped_keys_from_the_msx_but_not_clicks_on_menus(open_gui, keep_policy, display):
    gui = open_gui(KEEP_ROM)
    gui(f"rl play {{{keep_policy}}}")
    gui.wait_steps()
    xdotool("keydown", "comma")
    gui.wait_steps(6)
    pressed_rows = gui.get_pressed_rows()
    xdotool("keyup", "comma")
    assert set(pressed_rows) <= {8}
    if gui.get_major_version() < 20:
        return  # no menu bar

    def grab_menu_area():
        return np.asarray(ImageGrab.grab((60, 24, 160, 64), xdisplay=display)).astype(int)

    gui("set pause on")
    xdotool("mousemove", 60, 10, "sleep", 1)
    closed = grab_menu_area()
    xdotool("mousedown", 1, "sleep", 0.3, "mouseup", 1)
    try:
        wait_until(lambda: (grab_menu_area() != closed).mean() > 0.5, "the Machine menu to open")
    finally:
        xdotool("mousemove", 320, 240)
