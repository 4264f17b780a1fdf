"""The run under test, observed from outside: its processes, its phase and its files."""

import json
import os
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from enum import Enum, StrEnum, auto
from pathlib import Path
from typing import Any

import psutil

from training.run.directory import CHECKPOINT_DIRECTORY, EVENTS_FILE, METRICS_FILE
from training.run.events import EventCode

from . import launcher

_WORKER_MODULE = "training.worker"


class TargetPhase(StrEnum):
    STARTUP = auto()
    EXPLORE = auto()
    TEACH = auto()
    DISTIL = auto()
    PPO = auto()
    VALIDATE = auto()
    EVALUATE = auto()
    REPORT = auto()


_PHASES_BY_CODE: dict[str, TargetPhase] = {
    EventCode.PHASE_EXPLORE: TargetPhase.EXPLORE,
    EventCode.PHASE_TEACH: TargetPhase.TEACH,
    EventCode.PHASE_DISTIL: TargetPhase.DISTIL,
    EventCode.PHASE_PPO: TargetPhase.PPO,
    EventCode.PHASE_VALIDATE: TargetPhase.VALIDATE,
    EventCode.PHASE_EVALUATE: TargetPhase.EVALUATE,
    EventCode.RUN_SAVED: TargetPhase.REPORT,
}


class ProcessRole(Enum):
    WORKER = auto()
    WORKER_EMULATOR = auto()
    TRAINER_EMULATOR = auto()  # of the search, a validation or an evaluation


def is_running(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class TargetRun:
    def __init__(self, directory: Path, seed: int) -> None:
        self.run_directory = directory / "run"
        self.temporary_directory = directory / "temp"
        self.trigger_directory = directory / "triggers"
        self.temporary_directory.mkdir()
        self.trigger_directory.mkdir()
        self._directory, self._seed = directory, seed
        self.invocation_count = 0
        self.processes: set[psutil.Process] = set()  # started for the run, and alive when last observed

    def start_trainer(self, seconds: float) -> None:
        self.invocation_count += 1
        self._initial_event_count, self._initial_steps = len(self._read_event_codes()), self.read_steps()
        self.trainer = self.spawn_process(seconds, f"invocation-{self.invocation_count}")

    def spawn_process(self, seconds: float, output_name: str) -> psutil.Popen:
        command = [sys.executable, "-P", "-m", launcher.__name__, str(self.trigger_directory), "train"]
        command.append("--search.no-use-bundled-route")  # so that faults also hit the search
        command += [
            "--run",
            str(self.run_directory),
            "--minutes",
            str(seconds / 60),
            "--seed",
            str(self._seed),
        ]
        with (self._directory / f"{output_name}.txt").open("wb") as output:
            process = psutil.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**os.environ, "TMPDIR": str(self.temporary_directory)},
                start_new_session=True,
            )
        self.processes.add(psutil.Process(process.pid))
        return process

    def read_output(self, output_name: str = "") -> str:
        """The default is the output of the latest invocation."""
        path = self._directory / f"{output_name or f'invocation-{self.invocation_count}'}.txt"
        return path.read_text(errors="replace").strip()

    def count_events(self) -> Counter[str]:
        return Counter(self._read_event_codes())

    def read_rows(self) -> list[dict[str, Any]]:
        return _read_json_lines(self.run_directory / METRICS_FILE)

    def read_steps(self) -> int:
        return max((int(row["steps"]) for row in self.read_rows()), default=0)

    def list_checkpoints(self) -> list[Path]:
        """Oldest first."""
        return sorted((self.run_directory / CHECKPOINT_DIRECTORY).glob("*.pt"))

    def has_progressed(self) -> bool:
        """Return whether this invocation has logged more steps than the previous one."""
        return self.read_steps() > self._initial_steps

    def read_phase(self) -> TargetPhase:
        codes = reversed(self._read_event_codes()[self._initial_event_count :])
        return next((_PHASES_BY_CODE[code] for code in codes if code in _PHASES_BY_CODE), TargetPhase.STARTUP)

    def find_processes(self, role: ProcessRole) -> list[psutil.Process]:
        """Suspended processes are left out."""
        matches = []
        for process in self._find_descendants():
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):  # either means that it is exiting
                if self._get_role(process) == role and process.status() != psutil.STATUS_STOPPED:
                    matches.append(process)
        return matches

    def measure_megabytes(self) -> tuple[float, float]:
        """Return the resident memory of the trainer, and of all its descendants."""

        def measure_process(process: psutil.Process) -> float:
            with suppress(psutil.NoSuchProcess):
                return process.memory_info().rss / 1e6
            return 0.0

        return measure_process(self.trainer), sum(map(measure_process, self._find_descendants()))

    def _get_role(self, process: psutil.Process) -> ProcessRole | None:
        if "openmsx" in process.name().lower():
            is_child = process.ppid() == self.trainer.pid
            return ProcessRole.TRAINER_EMULATOR if is_child else ProcessRole.WORKER_EMULATOR
        return ProcessRole.WORKER if _WORKER_MODULE in process.cmdline() else None

    def _find_descendants(self) -> list[psutil.Process]:
        descendants = []
        with suppress(psutil.NoSuchProcess):
            descendants = list(filter(is_running, self.trainer.children(recursive=True)))
        self.processes = {*filter(is_running, self.processes), *descendants}
        return descendants

    def _read_event_codes(self) -> list[str]:
        return [event["code"] for event in _read_json_lines(self.run_directory / EVENTS_FILE)]


def _read_json_lines(path: Path) -> list[dict[str, Any]]:
    """Text after the last line end is still being written, and is ignored."""
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]] if path.exists() else []
