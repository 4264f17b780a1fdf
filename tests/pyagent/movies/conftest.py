import json

import pytest

from pyagent.cli.main import main
from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.protocol import pack_input
from pyagent.movie import Header, Movie, Result
from pyagent.movies.replay import play_inputs, run_boot_sequence


@pytest.fixture(scope="package")
def emulator():
    with Emulator.launch(Setup()) as emulator:
        yield emulator


@pytest.fixture(scope="package")
def keep_movie(emulator):
    """Scripted play through Keep's stage 0, which stops at the instant that stage 1 is counted."""
    chunks = run_boot_sequence(emulator)
    right = pack_input(bytes.fromhex(emulator.game.actions[1].keys), 4, 0)
    start = emulator.clone()
    stages = emulator.codec.decode_records(emulator.step(right * 400))["values"][:, 0]
    assert stages[-1] == 1
    emulator.restore(start)
    chunks += play_inputs(emulator, right * (int(stages.argmax()) + 1), "policy")
    return Movie(Header.from_emulator(emulator), chunks, Result(stages_cleared=1, finished=False))


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Return a function that saves a movie as a.movie in an empty directory, and runs a command on it."""
    monkeypatch.chdir(tmp_path)

    def run(command, movie, *arguments):
        if movie:
            movie.save(tmp_path / "a.movie")
        code = main([command, "a.movie", "--json", *map(str, arguments)])
        out, error = capsys.readouterr()
        return code, json.loads(out) if out else error

    return run
