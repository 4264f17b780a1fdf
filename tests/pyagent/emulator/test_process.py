import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from openmsx_plugin import GAMES_DIRECTORY, KEEP_ROM, get_user_games_directory
from pyagent.emulator import client, process
from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.process import EmulatorProcess, find_openmsx
from pyagent.emulator.protocol import NO_KEYS, pack_input
from pyagent.errors import EmulatorLost, InputError

AGENT = """
import sys
from pyagent.emulator.client import Emulator, Setup
emulator = Emulator.launch(Setup())
if sys.argv[1] == "busy":
    emulator.send_step((bytes(11) + bytes((250, 0))) * 65536)
print(emulator.process.pid, flush=True)
sys.stdin.read()
"""


@pytest.fixture
def temp_directory(tmp_path, monkeypatch):
    (directory := tmp_path / "t \N{LATIN SMALL LETTER E WITH ACUTE} [exit] {$x").mkdir()
    monkeypatch.setenv("TMPDIR", str(directory))
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    return directory


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_without_openmsx_the_error_says_how_to_get_it(temp_directory, monkeypatch):
    monkeypatch.setenv("PATH", str(temp_directory))
    monkeypatch.delenv("MSXRL_OPENMSX", raising=False)
    with pytest.raises(InputError, match=r"openMSX was not found.*apt install openmsx"):
        Emulator.launch(Setup())
    assert not list(temp_directory.iterdir())


def test_a_program_that_exits_at_once_is_reported_with_its_output(temp_directory, tmp_path):
    (program := tmp_path / "broken").write_text("#!/bin/sh\necho no such library >&2\nexit 3\n")
    program.chmod(0o755)
    with pytest.raises(EmulatorLost, match=r"exit code 3\. no such library"):
        Emulator.launch(Setup(openmsx=program))
    assert not list(temp_directory.iterdir())


def test_a_hung_emulator_is_a_clear_error_and_is_killed(temp_directory, monkeypatch):
    with Emulator.launch(Setup()) as emulator:
        monkeypatch.setattr(client, "_REPLY_TIMEOUT", 1.0)
        psutil.Process(emulator.process.pid).suspend()
        with pytest.raises(EmulatorLost, match="did not answer within 1 second"):
            emulator.step(pack_input(NO_KEYS, 1))
        assert has_exited(emulator.process.pid)
        with pytest.raises(EmulatorLost, match="closed"):
            emulator.get_status()


def test_a_killed_emulator_is_a_clear_error():
    with Emulator.launch(Setup()) as emulator:
        psutil.Process(emulator.process.pid).kill()
        with pytest.raises(EmulatorLost, match="exit code -9"):
            emulator.get_status()


def test_close_kills_a_hung_emulator_and_can_be_repeated(temp_directory):
    emulator = Emulator.launch(Setup())
    psutil.Process(emulator.process.pid).suspend()
    emulator.send_step(pack_input(NO_KEYS, 1) * 65536)
    emulator.close()
    emulator.close()
    assert has_exited(emulator.process.pid)
    assert not list(temp_directory.iterdir())


@pytest.mark.parametrize("state", ["idle", "busy"])
def test_nothing_outlives_a_python_that_is_killed(temp_directory, state):
    command = [sys.executable, "-c", AGENT, state]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as agent:
        pid = int(agent.stdout.readline())
        assert list(temp_directory.iterdir())
        time.sleep(0.3)
        agent.kill()
    deadline = time.monotonic() + 5
    while not has_exited(pid) and time.monotonic() < deadline:
        time.sleep(0.05)
    if survived := not has_exited(pid):
        psutil.Process(pid).kill()
    assert not survived
    assert not list(temp_directory.iterdir())


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_paths_may_hold_spaces_accents_brackets_and_dollars(temp_directory, monkeypatch, locale):
    for name in ("OPENMSX_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, os.fspath(temp_directory / name))
    monkeypatch.setenv("LC_ALL", locale)
    get_user_games_directory().mkdir(parents=True)
    shutil.copy(GAMES_DIRECTORY / "keep.tcl", get_user_games_directory() / "mine.tcl")
    rom = Path(shutil.copy(KEEP_ROM, temp_directory / "k [1] $.rom"))
    with Emulator.launch(Setup(rom=rom)) as emulator:
        assert emulator.game.name == "mine"
        emulator.start()
        state, before = emulator.clone(), emulator.get_status()
        emulator.step(pack_input(NO_KEYS, 30))
        emulator.restore(state)
        assert emulator.get_status() == before


def test_the_environment_variable_names_the_program_unless_an_argument_does(monkeypatch):
    monkeypatch.setenv("MSXRL_OPENMSX", sys.executable)
    assert find_openmsx() == sys.executable
    assert find_openmsx("/bin/sh") == "/bin/sh"
    monkeypatch.setenv("MSXRL_OPENMSX", "/missing/openmsx")
    with pytest.raises(InputError, match=r"not found \(/missing/openmsx\)"):
        find_openmsx()


@pytest.fixture
def windows_launch(monkeypatch):
    """Use the Windows launch sequence, with a Western code page."""
    monkeypatch.setattr(process, "_IS_WINDOWS", True)
    monkeypatch.setattr(process, "_SYSTEM_CODE_PAGE", "cp1252")


@pytest.mark.usefixtures("windows_launch")
def test_on_windows_openmsx_runs_under_a_launcher_with_an_ascii_home(temp_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(GAMES_DIRECTORY / "keep.tcl", "mine.tcl")
    with Emulator.launch(Setup(game="mine.tcl")) as emulator:
        (child,) = psutil.Process(emulator.process.pid).children()
        assert (child.environ()["OPENMSX_HOME"], child.environ()["OPENMSX_USER_DATA"]) == (".", "share")
        assert Path(child.cwd()).parent == temp_directory
        emulator.start()
        emulator.restore(emulator.clone())
        assert emulator.game.name == "mine"
    assert has_exited(child.pid) and has_exited(emulator.process.pid)
    assert not list(temp_directory.iterdir()) and len(list(tmp_path.iterdir())) == 2


@pytest.mark.usefixtures("windows_launch")
def test_on_windows_the_launcher_relays_output_and_user_data_arrives_as_utf8(tmp_path):
    (program := tmp_path / "broken").write_text('#!/bin/sh\necho "$OPENMSX_USER_DATA" >&2\nexit 3\n')
    program.chmod(0o755)
    (home := tmp_path / "Zoë" / "temp").mkdir(parents=True)
    user_data = tmp_path / "Zoë" / "Données"
    with closing(EmulatorProcess(program, Path("script"), {}, home=home, user_data=user_data)) as started:
        assert started.wait(30) == 3
        value = started.get_exit_reason().removeprefix("openMSX ended with exit code 3. ")
    assert value.encode("cp1252").decode() == "../Données"
