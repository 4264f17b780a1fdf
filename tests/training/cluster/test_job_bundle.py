"""The portability of a job between hosts. These tests need no cluster."""

import shutil
import socket
import subprocess
import sys

import pytest

import openmsx_plugin
from pyagent.cli.main import main
from pyagent.cli.train import resolve_settings
from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.protocol import NO_KEYS, pack_input
from training.cluster.job_bundle import JobBundle
from training.config.settings import Settings
from training.run.directory import IDENTITY_FILE, SETTINGS_FILE


def test_a_state_replays_identically_where_the_roms_path_does_not_exist(tmp_path, monkeypatch):
    inputs = pack_input(NO_KEYS, 4) * 20
    checksums = []
    state = None
    for host in ("first", "second höst", "third"):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / host))
        with Emulator.launch(Setup()) as emulator:
            emulator.restore(state) if state else emulator.start()
            state = emulator.clone()
            emulator.step(inputs)
            checksums.append(emulator.get_status())
        shutil.rmtree(tmp_path / host)
    assert len(set(checksums)) == 1


def test_a_game_files_symbol_file_reaches_a_node(tmp_path):
    (tmp_path / "game.sym").write_text("state: equ 0D200h")
    text = "format 1; symbols game.sym; variable state state; start {state == 5}; action NOOP {}"
    (tmp_path / "game.tcl").write_text(text)
    setup = Setup(game=str(tmp_path / "game.tcl"))
    with Emulator.launch(setup) as local:
        bundle = JobBundle.from_emulator(setup, local)
    (tmp_path / "node").mkdir()
    with Emulator.launch(bundle.unpack_files(tmp_path / "node")) as node:
        assert node.game == local.game


@pytest.mark.parametrize("named_by", ["hash", "name", "path"])
def test_the_users_rom_and_game_file_reach_a_node_with_no_cache_directory(named_by, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("OPENMSX_HOME", str(tmp_path / "user"))
    directory = tmp_path / "user" if named_by == "path" else openmsx_plugin.get_user_games_directory()
    directory.mkdir(parents=True)
    file = shutil.copy(openmsx_plugin.GAMES_DIRECTORY / "keep.tcl", directory / "Castle.tcl")
    rom = shutil.copy(openmsx_plugin.KEEP_ROM, directory / "castle.rom")
    setup = Setup(rom=rom, game={"hash": None, "name": "castle", "path": str(file)}[named_by])
    with Emulator.launch(setup) as local:
        bundle = JobBundle.from_emulator(setup, local)
    shutil.rmtree(tmp_path / "user")
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").write_text("a file, so that the directory cannot be made")
    with Emulator.launch(bundle.unpack_files(tmp_path)) as remote:
        assert (remote.game.name, remote.game, remote.rom_sha1) == ("castle", local.game, local.rom_sha1)


def test_a_resumed_run_does_not_inherit_the_cluster(tmp_path):
    assert "ray" not in Settings(ray="127.0.0.1:1").to_toml()
    (tmp_path / IDENTITY_FILE).write_text('{"format": 1}')
    (tmp_path / SETTINGS_FILE).write_text('ray = "127.0.0.1:1"\nseed = 7')
    settings, _ = resolve_settings(["--run", str(tmp_path)])
    assert (settings.ray, settings.seed) == (None, 7)


def test_without_ray_a_local_run_works_and_a_cluster_run_names_the_extra(tmp_path):
    script = "import sys; sys.modules['ray'] = None; from pyagent.cli.main import main; sys.exit(main())"
    command = [sys.executable, "-c", script, "explore", "--minutes", "0.01", "--run", str(tmp_path)]
    subprocess.run(command, capture_output=True, timeout=120, check=True)
    refused = subprocess.run([*command, "--ray", "auto"], capture_output=True, text=True, timeout=120)
    assert refused.returncode == 1
    assert 'pip install "openmsx-rl[cluster]"' in refused.stderr


def test_an_address_where_nothing_listens_is_one_line_and_leaves_no_run(tmp_path, capsys):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed_port.getsockname()[1]}"
        assert main(["explore", "--ray", address, "--run", str(tmp_path / "run")]) == 1
    assert f"cannot join a Ray cluster at '{address}'" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
