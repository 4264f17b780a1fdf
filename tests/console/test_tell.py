import pytest

from openmsx_plugin import KEEP_ROM
from pyagent.bundled import get_model_path
from tests.console.gui import TclError, wait_until


def test_a_user_directs_a_policy_and_the_overlay_says_why_its_goal_changes(open_gui):
    gui = open_gui(KEEP_ROM)
    with pytest.raises(TclError, match="no policy is playing"):
        gui("rl tell get the key")
    gui(f"set speed 500; rl play {{{get_model_path('keep-goals.onnx')}}} -seed 1")
    gui.wait_steps()
    assert "goal: play on (no instruction)" in gui("rl status")
    for words in ("open the pod bay doors", "{[exit] then go to room $x}", "", "get the key then"):
        with pytest.raises(TclError, match="expected one of: get the key; go to room N; leave the stage"):
            gui(f"rl tell {words}")
    assert gui("::rl::commands::get_completions rl tell go to room 1 then {}").split() == [
        "get",
        "go",
        "leave",
    ]

    gui("set pause on; rl tell Go to room 02, then go to room 0 and then get the key.; set pause off")
    wait_until(lambda: "to go to room 2 (told)" in gui("rl status"), "a nearer goal")
    wait_until(lambda: "to go to room 0 (done: go to room 2)" in gui("rl status"), "the player to turn back")
    wait_until(lambda: "(not learnt in this stage: get the key)" in gui("rl status"), "the last goal")


def test_a_policy_with_no_goal_input_says_how_to_get_one(open_gui, keep_policy):
    gui = open_gui(KEEP_ROM)
    gui(f"rl play {{{keep_policy}}}")
    gui.wait_steps()
    with pytest.raises(TclError, match="train --goals"):
        gui("rl tell get the key")
