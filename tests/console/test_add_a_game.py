import hashlib

import pytest

from openmsx_plugin import get_user_games_directory, get_user_share_directory
from pyagent.emulator.client import Emulator, Setup
from tests.console.gui import CATCH_GAME, CATCH_ROM, ROOT, TclError, wait_until, xdotool


def start_a_game(gui):
    """Unthrottled, a whole game could pass between two looks at it."""
    gui("set throttle off")
    gui.run_for(6)
    gui("set throttle on")
    xdotool("keydown", "space")
    wait_until(lambda: gui("peek 0xD000") == "1", "the game to start")
    xdotool("keyup", "space")
    gui("set throttle off")


def test_a_search_narrows_down_to_the_lives(open_gui):
    gui = open_gui(CATCH_ROM)
    with pytest.raises(TclError, match="rl search start"):
        gui("rl search fell")
    gui("""
        set throttle off
        proc pause_at {lives} {
            if {[peek 0xD000] == 1 && [peek 0xD001] == $lives} {return [set ::pause on]}
            after time 0.1 "pause_at $lives"
        }
        after time 6 {keymatrixdown 8 1; after time 0.1 {keymatrixup 8 1}; pause_at 3}
    """)
    wait_until(lambda: gui("set pause") == "true", "three lives")
    assert "0xD001 = 3" in gui("rl search equals 3")
    gui("set pause off; pause_at 2")
    wait_until(lambda: gui("set pause") == "true", "two lives")
    assert "0xD001 = 2" in gui("rl search fell")
    assert gui("rl search equals 2") == gui("rl search unchanged") == "0xD001 = 2 (0x02)"
    assert gui("rl search rose").startswith("No address matches")
    assert gui("rl search start 0xC100 0xC101; poke 0xC101 0x12; rl search equals 12") == "0xC101 = 18 (0x12)"


def test_a_starter_file_holds_the_trainers_addresses_works_and_is_never_overwritten(open_gui):
    (get_user_games_directory() / "catch.tcl").unlink()
    gui = open_gui(CATCH_ROM)
    (get_user_share_directory() / "scripts" / "_trainerdefs.tcl").write_text(
        'create_trainer "Kyatchi - Catch" {time 1} {"Lives" {dpoke 0xd001 9} {[exit]\nx} {poke 0xd004 0}}'
    )
    gui("rl starter")
    path = get_user_games_directory() / "catch.tcl"
    text = path.read_text()
    assert '# variable lives 0xD001 ;# "Lives" writes 9' in text
    assert "# variable exit_x 0xD004" in text
    with Emulator.launch(Setup(rom=CATCH_ROM)) as emulator:
        assert emulator.game.name == "catch"
    path.write_text("mine")
    with pytest.raises(TclError, match="exists already"):
        gui("rl starter")
    assert path.read_text() == "mine"
    assert "0xC410" in gui("::rl::starter::format_trainer_variables {Vampire Killer - Akumajyo Drakyula}")


def test_watch_shows_variables_rewards_and_endings_and_follows_a_loaded_state(open_gui):
    gui = open_gui(CATCH_ROM)
    gui("rl watch")
    assert "waiting for the start" in gui("rl status")
    gui("savestate early; loadstate early")
    start_a_game(gui)
    wait_until(lambda: "last end: game_over" in gui("rl status"), "the game to end")
    assert "lives 0" in gui("rl status")
    assert "death -1" in gui("rl status")
    gui("rl stop")
    assert "rl" not in gui("osd info").split()
    assert "::rl::" not in gui("after info")
    (get_user_games_directory() / "catch.tcl").write_text(
        CATCH_GAME.read_text().replace("lives 0xD001", "lives D001")
    )
    with pytest.raises(TclError, match=r"catch\.tcl:\d+: expected a number"):
        gui("rl watch")


def test_the_guide_ends_with_the_example_file_of_this_cartridge():
    lines = [line for line in CATCH_GAME.read_text().splitlines() if not line.startswith(("#", "rom "))]
    guide = (ROOT / "docs" / "add-a-game.md").read_text().splitlines()
    assert set(lines) <= set(guide)
    assert hashlib.sha1(CATCH_ROM.read_bytes()).hexdigest() in CATCH_GAME.read_text()
