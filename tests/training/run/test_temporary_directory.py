import subprocess
import sys
import tempfile
from pathlib import Path

from training.run.temporary_directory import RunTemporaryDirectory

KILLED_PROGRAM = (
    "import os, tempfile, training.run.temporary_directory as s; "
    "own = s.RunTemporaryDirectory(); tempfile.mkdtemp(); os._exit(0)"
)


def test_the_files_of_a_killed_run_are_removed_and_those_of_a_live_one_are_not(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    live = RunTemporaryDirectory()
    live_directory = Path(tempfile.mkdtemp())
    for _ in range(2):
        subprocess.run([sys.executable, "-c", KILLED_PROGRAM], check=True)
    assert len(list(tmp_path.iterdir())) == 2
    assert live_directory.exists()
    live.close()
    RunTemporaryDirectory().close()
    assert not list(tmp_path.iterdir())
