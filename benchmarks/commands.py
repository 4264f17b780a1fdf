"""Runs `msxrl` in a subprocess, and measures its time and memory."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from pyagent.emulator.client import Setup
from pyagent.errors import MsxError
from training.run.directory import METRICS_FILE

MSXRL = (sys.executable, "-P", "-m", "pyagent")
_POLL_SECONDS = 0.02


class ResourceUsage(NamedTuple):
    seconds: float
    megabytes: float  # peak resident size, without child processes


def build_command(setup: Setup, *arguments: object) -> list[str]:
    options = [each for name, value in vars(setup).items() if value for each in (f"--{name}", value)]
    return [*MSXRL, *map(str, (*arguments, *options))]


def get_resident_megabytes(pid: int) -> float:
    return psutil.Process(pid).memory_info().rss / 1e6


def measure_command(command: list[str]) -> ResourceUsage:
    start_time, peak_megabytes = time.perf_counter(), 0.0
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak_megabytes = max(peak_megabytes, get_resident_megabytes(process.pid))
            time.sleep(_POLL_SECONDS)
        if process.returncode:
            log.seek(0)
            raise MsxError(f"msxrl {command[len(MSXRL)]} failed: {log.read().decode(errors='replace')}")
    return ResourceUsage(time.perf_counter() - start_time, peak_megabytes)


def train_ppo(setup: Setup, run_directory: Path, env_count: int, seconds: float) -> list[dict[str, Any]]:
    """Train until the metrics' rows span `seconds`, which excludes start-up, and return the rows."""
    options = "--method", "ppo", "--minutes", 60, "--run", run_directory, "--envs", env_count
    command, path = build_command(setup, "train", *options), run_directory / METRICS_FILE
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                time.sleep(0.5)
                complete_lines = path.read_text().split("\n")[:-1] if path.exists() else []
                rows = [json.loads(line) for line in complete_lines]
                if rows and rows[-1]["seconds"] - rows[0]["seconds"] >= seconds:
                    return rows
        finally:
            process.terminate()
    raise subprocess.CalledProcessError(process.returncode, command)


def measure_agent_startup(setup: Setup) -> tuple[ResourceUsage, float]:
    """Measure `msxrl play --wait` until it has run the bundled policy and the decoder once, and listens.

    Also return the resident megabytes without file-backed pages, which only Linux reports separately.
    """
    start_time = time.perf_counter()
    with subprocess.Popen(build_command(setup, "play", "--wait"), stderr=subprocess.PIPE, text=True) as agent:
        try:
            if not any("rl connect" in line for line in agent.stderr or ()):
                raise MsxError("msxrl play --wait exited before it was ready")
            memory = psutil.Process(agent.pid).memory_info()
            private_bytes = memory.rss - getattr(memory, "shared", 0)
            return ResourceUsage(time.perf_counter() - start_time, memory.rss / 1e6), private_bytes / 1e6
        finally:
            agent.kill()
