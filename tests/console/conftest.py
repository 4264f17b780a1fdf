import shutil

import pytest
import torch

import openmsx_plugin
from pyagent.cli.main import main
from pyagent.emulator.client import Emulator, Setup
from pyagent.policy import PolicyMetadata
from tests.console.gui import CATCH_GAME, CATCH_ROM, GuiEmulator
from tests.pyagent.video.renderer import start_x_server
from training.models.actor_critic import PixelNetwork
from training.models.onnx_io import Exporter

SPECIAL_NAME = "a b \N{LATIN SMALL LETTER E WITH ACUTE} [exit] $HOME"


@pytest.fixture(scope="session")
def display():
    with start_x_server() as name:
        yield name


@pytest.fixture
def home(tmp_path, display, monkeypatch):
    """A new user's openMSX, with a game file for Catch and no plugin."""
    home = tmp_path / SPECIAL_NAME
    (tmp_path / "temp").mkdir()
    for name, value in {
        "OPENMSX_HOME": home,
        "TMPDIR": tmp_path / "temp",
        "DISPLAY": display,
        "SDL_VIDEODRIVER": "x11",
        "SDL_AUDIODRIVER": "dummy",
        "LC_ALL": "C.UTF-8",
    }.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path)
    openmsx_plugin.get_user_games_directory().mkdir(parents=True)
    shutil.copy(CATCH_GAME, openmsx_plugin.get_user_games_directory())
    # On a host with no MIDI sequencer, openMSX 20+ would show a modal error dialog for each new machine.
    (home / "share" / "imgui.ini").write_text("[openmsx][messages]\npopupActions=[0 0 0]\n")
    return home


@pytest.fixture
def open_gui(home):
    emulators = []

    def open_emulator(rom, machine="C-BIOS_MSX2_JP", install=True):
        if install:
            assert main(["install-plugin"]) == 0
        emulators.append(GuiEmulator(rom, machine))
        return emulators[-1]

    yield open_emulator
    for gui in emulators:
        gui.close()


def _export_untrained_policy(setup, path):
    with Emulator.launch(setup) as emulator:
        emulator.start()
        metadata = PolicyMetadata.from_emulator(
            emulator, 4, emulator.game.actions, emulator.game.observation_version
        )
    torch.manual_seed(0)
    network = PixelNetwork(len(metadata.actions))
    # Large weights make each action depend on the picture.
    network.actor.weight.data *= 300
    path.write_bytes(Exporter(network).export(metadata))
    return path


@pytest.fixture(scope="session")
def keep_policy(tmp_path_factory):
    return _export_untrained_policy(Setup(), tmp_path_factory.mktemp("policy") / f"{SPECIAL_NAME}.onnx")


@pytest.fixture(scope="session")
def catch_policy(tmp_path_factory):
    setup = Setup(rom=CATCH_ROM, game=str(CATCH_GAME))
    return _export_untrained_policy(setup, tmp_path_factory.mktemp("policy") / "catch.onnx")
