import pytest

from openmsx_plugin import get_user_share_directory
from pyagent.cli.main import main
from tests.console.gui import CATCH_ROM


def files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_installing_is_safe_to_repeat_and_uninstalling_leaves_the_users_files(home):
    (get_user_share_directory() / "scripts").mkdir()
    (get_user_share_directory() / "scripts" / "mine.tcl").write_text("set mine 1")
    before = files(home)
    assert main(["install-plugin"]) == 0
    installed = files(home)
    assert main(["install-plugin"]) == 0
    assert files(home) == installed != before
    assert main(["uninstall-plugin"]) == main(["uninstall-plugin"]) == 0
    assert files(home) == before


@pytest.mark.parametrize("name", ["openmsx_rl.tcl", "_openmsx_rl.tcl"])
def test_a_users_script_of_the_same_name_is_left_alone(home, name):
    (get_user_share_directory() / "scripts").mkdir()
    (get_user_share_directory() / "scripts" / name).write_text("set mine 1")
    before = files(home)
    assert main(["install-plugin"]) == 1
    assert main(["uninstall-plugin"]) == 0
    assert files(home) == before


def test_rl_loads_on_first_use_with_help_and_tab_completion(open_gui):
    gui = open_gui(CATCH_ROM)
    assert gui("namespace exists ::rl") == "0"
    *names, _ = gui("openmsx::tabcompletion rl {}").split()
    assert {"play", "record", "connect", "stop", "search", "watch"} < set(names)
    for name in names:
        assert f"rl {name}" in gui("help rl")
        assert gui(f"help rl {name}").startswith(f"rl {name}")
    assert "-seed" in gui("openmsx::tabcompletion rl play x.onnx -").split()
    assert "catch" in gui("openmsx::tabcompletion rl watch -game {}").split()
    assert "fell" in gui("openmsx::tabcompletion rl search f").split()
