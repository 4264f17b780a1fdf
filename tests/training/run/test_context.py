import os
import signal
import subprocess
import sys

import psutil

from training.run.budget import Deadline
from training.run.signals import handle_stop_signals

BLOCKED_PROGRAM = """
import sys, threading, types
from pathlib import Path
from pyagent.emulator.client import Emulator, Setup
from training.run.budget import Deadline
from training.run.context import open_run

metadata = types.SimpleNamespace(game="keep", rom_sha1="", machine="")
with open_run(Path(sys.argv[1]), "", metadata, Deadline()) as run:
    run.begin((run.directory.path / "saved").touch)
    emulator = Emulator.launch(Setup())
    print(emulator.process.pid, flush=True)
    threading.Event().wait()
"""


def test_blocked_work_is_saved_and_ended_after_a_stop_signal(tmp_path):
    (temporary_directory := tmp_path / "temp").mkdir()
    command = [sys.executable, "-c", BLOCKED_PROGRAM, tmp_path / "run"]
    environment = {**os.environ, "TMPDIR": str(temporary_directory)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        try:
            emulator = psutil.Process(int(process.stdout.readline()))
            emulator.suspend()
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert (tmp_path / "run" / "saved").exists()
    assert not emulator.is_running() or emulator.status() == psutil.STATUS_ZOMBIE
    assert not list(temporary_directory.glob("openmsx-rl-*"))


def test_a_run_under_nohup_ignores_a_hangup():
    previous_handler, deadline = signal.signal(signal.SIGHUP, signal.SIG_IGN), Deadline()
    try:
        with handle_stop_signals(deadline, lambda: None, lambda: None):
            signal.raise_signal(signal.SIGHUP)
            assert not deadline.interrupted
            signal.raise_signal(signal.SIGTERM)
            assert deadline.interrupted
    finally:
        signal.signal(signal.SIGHUP, previous_handler)
